"""Panels as plain text. Marked cells stand in [brackets] and ghosts in (parentheses)."""

from collections.abc import Sequence
from itertools import zip_longest

from kitlib.draw.panel import Cell, Panel, Plane

GAP = " " * 4


def as_text(panels: Sequence[Panel], width: int = 100) -> str:
    """Draw panels side by side, starting a new band when `width` characters are used up."""
    bands: list[list[list[str]]] = []
    for block in map(_block, panels):
        if not bands or sum(len(b[0] + GAP) for b in bands[-1]) + len(block[0]) > width:
            bands.append([])
        bands[-1].append(block)
    return "\n\n".join(map(_join, bands))


def _join(blocks: list[list[str]]) -> str:
    return "\n".join(
        GAP.join(part.ljust(len(b[0])) for part, b in zip(parts, blocks, strict=True)).rstrip()
        for parts in zip_longest(*blocks, fillvalue="")
    )


def _block(panel: Panel) -> list[str]:
    """The lines of one panel, all of one length."""
    lines = [panel.heading] + ([panel.note] if panel.note else [])
    for plane in panel.planes():
        lines += _grid(plane)
    width = max(map(len, lines))
    return [line.ljust(width) for line in lines]


def _grid(plane: Plane) -> list[str]:
    table = [[f" {label} " for label in plane.columns]]
    table += [[_entry(cell) for cell in row] for row in plane.cells]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    margin = max(map(len, plane.rows))
    starts = [""] + [f"{label:>{margin}} |" for label in plane.rows]
    lines = [
        start.rjust(margin + 2) + "".join(map(str.rjust, row, widths))
        for start, row in zip(starts, table, strict=True)
    ]
    return [line for line in (plane.label, *lines) if line.strip()]


def _entry(cell: Cell) -> str:
    before, after = "[]" if cell.marked else "()" if cell.ghost else "  "
    return before + cell.text + after
