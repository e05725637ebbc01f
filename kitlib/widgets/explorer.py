"""The explorer widget: it keeps the settings, and sends a new scene when they change."""

from collections.abc import Callable
from typing import Any

from kitlib.graph.op import find_op
from kitlib.widgets import still
from kitlib.widgets.call import Call
from kitlib.widgets.controls import choices
from kitlib.widgets.scene import Scene
from kitlib.widgets.static import web
from kitlib.widgets.trace import Evaluated, Trace
from kitlib.widgets.widget import Widget, choice


def explore(
    op_or_function: str | Callable[..., Any], /, *arrays: Any, **attributes: Any
) -> "Explorer":
    """Show a call as grids that can be pointed at, with a control for each attribute.

    `op_or_function` is an op, its name, or any function from arrays to arrays. The other arguments
    are the function's own. What feeds what is found by calling it many times on altered inputs,
    so it should have no side effects.

    >>> import numpy as np
    >>> explore(lambda x: x[:, 1:] - x[:, :-1], np.array([[1.0, 4.0, 9.0]]))
    f(x)
    x (1, 3)
    y (1, 2)
        0  1
    0 | 3  5
    """
    function = (
        find_op(op_or_function).function if isinstance(op_or_function, str) else op_or_function
    )
    if not callable(function):
        raise TypeError(
            f"explore: expected an op or a function first, not {type(function).__name__}."
            " Write explore(kl.conv2d, x, filters), without calling the op yourself."
        )
    call = Call.of(function, arrays, attributes)
    if not call.inputs:
        raise TypeError(
            f"explore: {call.name} was given no arrays to draw. Pass a NumPy or CuPy array."
        )
    return Explorer(call)


class Explorer(Widget):
    _script = web("frame.js", "explorer.js")

    def __init__(self, call: Call) -> None:
        self._call, self._choices = call, choices(call)
        self._evaluated: tuple[dict[str, Any], Evaluated] | None = None
        super().__init__()

    def _controls(self) -> dict[str, list[Any]]:
        sliders = self._view.trace.sliders
        return self._choices | {name: list(range(s.most + 1)) for name, s in sliders.items()}

    def _build(self, settings: dict[str, int]) -> dict[str, Any]:
        changes = {k: options[settings[k]] for k, options in self._choices.items() if k in settings}
        if self._evaluated is None or self._evaluated[0] != changes:
            self._evaluated = changes, Evaluated(self._call.with_attributes(changes))
        trace = Trace(self._evaluated[1], settings)
        self._view = Scene(trace)
        values = self._call.attributes | changes
        controls = [choice(name, options, values[name]) for name, options in self._choices.items()]
        controls += [{"name": name, **slider._asdict()} for name, slider in trace.sliders.items()]
        return self._view.as_data() | {"heading": still.heading(trace.call), "controls": controls}

    def _picture(self) -> bytes:
        return still.picture(self._view)

    def __repr__(self) -> str:
        return still.text(self._view.trace)
