"""The ops behind some tensors, in the order in which they run, with a lane for each device."""

from typing import Any, NamedTuple

from kitlib.draw.canvas import Canvas, text_width
from kitlib.graph.tensor import Tensor, calls_behind
from kitlib.widgets.views.view import Drawing, View

ROW, HEIGHT, TOP, TRACK, TRACKS, MOST_NODES = 42, 28, 36, 8, 7, 80
GUTTER = TRACK * (TRACKS + 2)


class Node(NamedTuple):
    label: str
    name: str
    about: str
    device: str
    sources: list[int] | None  # the rows that feed it; None if it is not an op


def graph(*tensors: Tensor, **named: Tensor) -> View:
    """Draw the graph that leads to some tensors. One given by keyword is labelled with it.

    The text form leaves the devices out, so that it is the same with and without a GPU.

    >>> import kitlib as kl
    >>> import kitlib as kl
    >>> x = kl.placeholder("float32", (None, 3))
    >>> graph(kl.relu(x + 1), x=x)
    graph()
    2 ops: add, relu
    """
    wanted = [*tensors, *named.values()]
    if not wanted or not all(isinstance(x, Tensor) for x in wanted):
        got = ", ".join(type(x).__name__ for x in wanted) or "nothing"
        raise TypeError(
            f"graph: expected tensors; got {got}. An array does not remember how it was made: "
            "start from kl.constant, kl.Variable or kl.placeholder."
        )
    return View("graph", lambda: _draw(nodes(wanted, named)))


def nodes(wanted: list[Tensor], named: dict[str, Tensor]) -> list[Node]:
    """Each op after what feeds it. Bookkeeping, such as a copy, passes its inputs on."""
    found: list[Node] = []
    rows: dict[Any, list[int]] = {}
    labels = {x._call or x: f"{label} = " for label, x in named.items()}

    def add(key: Any, outputs: list[Any], sources: list[int] | None) -> None:
        about = ", ".join(str(y.shape) for y in outputs[:3]) + ", …" * (len(outputs) > 3)
        about += f" {outputs[0].dtype}" if outputs else ""
        rows[key] = [len(found)]
        found.append(Node(labels.get(key, ""), key.name, about, key.device, sources))

    def rows_of(x: Tensor) -> list[int]:
        if x._call is None and x not in rows:
            add(x, [x], None)
        return rows[x._call or x]

    for call in calls_behind(wanted):
        sources = sorted({row for x in call.inputs for row in rows_of(x)})
        if call.op.listed:
            add(call, call.outputs, sources)
        else:
            rows[call] = sources
    for x in wanted:
        rows_of(x)
    return found


def _draw(found: list[Node]) -> Drawing:
    canvas, shown = Canvas(), found[:MOST_NODES]
    devices = sorted({node.device for node in shown})
    width = (
        max(text_width(node.label + node.name) + text_width(node.about, 12) for node in shown) + 24
    )
    lefts = {device: GUTTER + k * (width + GUTTER + 22) for k, device in enumerate(devices)}
    for device, left in lefts.items():
        canvas.box((left - GUTTER, 0), (width + GUTTER + 14, TOP + ROW * len(shown)), edge=None)
        canvas.text((left + width / 2, 17), device, anchor="middle", bold=True)
    busy_until, copies = [0] * TRACKS, False
    for row, node in enumerate(shown):
        left, top = lefts[node.device], TOP + ROW * row
        for source in reversed(node.sources or []):
            start, y = lefts[shown[source].device], TOP + ROW * source + HEIGHT / 2 + 5
            crosses = start != left
            copies |= crosses
            ink, weight = ("orange", 2.5) if crosses else ("muted", 1.5)
            if source == row - 1 and not crosses:
                x = left + width / 2
                canvas.line([(x, top - ROW + HEIGHT), (x, top)], ink, weight)
                canvas.line([(x - 4, top - 6), (x, top), (x + 4, top - 6)], ink, weight)
                continue
            free = (t for t in range(TRACKS) if busy_until[t] <= source)
            track = next(free, row % TRACKS)
            busy_until[track] = row
            x, end = max(start, left) - TRACK * (track + 2), top + HEIGHT / 2 - 5
            tip, barb = (left + width, 6) if start > left else (left, -6)
            start += width * (start < left)
            canvas.line([(start, y), (x, y), (x, end), (tip, end)], ink, weight, crosses)
            canvas.line([(tip + barb, end - 4), (tip, end), (tip + barb, end + 4)], ink, weight)
        is_op = node.sources is not None
        fill: Any = (0.45 if node.name.count("gradients/") else -0.45) if is_op else "paper"
        canvas.box((left, top), (width, HEIGHT), fill=fill)
        canvas.text((left + 8, top + HEIGHT / 2), node.label + node.name, bold=is_op)
        canvas.text((left + width - 8, top + HEIGHT / 2), node.about, "ink", "end", 12)
    ops = [node.name for node in found if node.sources is not None]
    listed = ", ".join(ops[:12]) + ", …" * (len(ops) > 12)
    notes = ["Ops run from the top down."]
    if copies:
        notes.append("A dashed arrow needs a copy between devices.")
    if len(found) > MOST_NODES:
        notes.append(f"Only the first {MOST_NODES} of {len(found)} nodes are drawn.")
    summary = f"{len(ops)} op{'s' * (len(ops) != 1)}: {listed}" if ops else "no ops"
    return Drawing(canvas, summary, " ".join(notes))
