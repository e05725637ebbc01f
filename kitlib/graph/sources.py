"""Where a graph's values come from: constants, placeholders and variables."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from numpy.typing import ArrayLike, DTypeLike

from kitlib.devices.arrays import Array, common_device, current, device_of, move
from kitlib.graph.arguments import as_array, bind
from kitlib.graph.dtypes import ANY, NUMBER, as_dtype, widen
from kitlib.graph.op import OPS, Op, name_the_op
from kitlib.graph.parameters import ONE, Inputs
from kitlib.graph.rules import Spec, check_shape, same_dtype
from kitlib.graph.tensor import Tensor, record
from kitlib.shapes import attributes


def _own_copy(name: str, x: object) -> tuple[Spec, str, Array]:
    x = as_array(f"{name}: x", x)
    if isinstance(x, Tensor):
        x = x._copy_of_value()
    device = common_device([("x", device_of(x))])
    with current(device):
        return Spec(x.shape, x.dtype), device, move(x, device).copy()


def constant(x: object) -> Tensor:
    """A tensor that holds a copy of x. Python numbers become int32, float32 or complex128.

    >>> constant([1, 2]) * 3
    <Tensor multiply, shape=(2,), dtype=int32: [3, 6]>
    """
    return Tensor(*_own_copy("constant", x))


def placeholder(dtype: DTypeLike, shape: Sequence[int | None] | None) -> Tensor:
    """A tensor whose value is fed to `evaluate`. None stands for an unknown size.

    It lives on the device of the enclosing `kl.device` block, or else on the CPU.

    >>> placeholder("float32", (None, 3)) + 1
    <Tensor add, shape=(None, 3), dtype=float32>
    """
    sizes = attributes.optional(attributes.shape)("placeholder: shape", shape)
    return Tensor(Spec(sizes, as_dtype(dtype)), common_device([]))


def _assignment(name: str, dtypes: Sequence[str], combine: Callable[[Array, Array], Array]) -> Op:
    def shape(variable: Spec, value: Spec) -> Spec:
        check_shape("value", value.shape, variable.shape, "that of the variable")
        return Spec(variable.shape, same_dtype(dtypes, variable=variable, value=value))

    return Op(name, Inputs(variable=ONE, value=ONE), shape, combine)


_ASSIGN = _assignment("assign", ANY, lambda variable, value: value.copy())
_ASSIGN_ADD = _assignment(
    "assign_add", NUMBER, lambda variable, value: widen(variable) + widen(value)
)
_ASSIGN_SUB = _assignment(
    "assign_sub", NUMBER, lambda variable, value: widen(variable) - widen(value)
)


def _scatter(name: str) -> Callable[..., Tensor]:
    def method(
        self: "Variable", indices: ArrayLike, updates: ArrayLike, out_of_range: str = "raise"
    ) -> Tensor:
        return self._change(OPS[name], indices, updates, out_of_range)

    method.__name__, method.__doc__ = name, f"Replace the value by kl.{name} of it."
    return method


class Variable(Tensor):
    """A tensor whose value can change. Its shape, dtype and device cannot.

    Eagerly a change happens at once. In a graph it is a tensor, and happens when that is evaluated.

    >>> v = Variable([1.0, 2.0])
    >>> v.assign(v * 10).scatter_add([0, 0], [1.0, 2.0])
    <Variable variable, shape=(2,), dtype=float32: [13., 20.]>
    """

    __slots__ = ()

    def __init__(self, x: object) -> None:
        super().__init__(*_own_copy("Variable", x))

    @property
    def name(self) -> str:
        return "variable"

    def assign(self, value: ArrayLike) -> Tensor:
        """Replace the value."""
        return self._change(_ASSIGN, value)

    def assign_add(self, value: ArrayLike) -> Tensor:
        """Add to the value."""
        return self._change(_ASSIGN_ADD, value)

    def assign_sub(self, value: ArrayLike) -> Tensor:
        """Subtract from the value."""
        return self._change(_ASSIGN_SUB, value)

    scatter_update = _scatter("scatter_update")
    scatter_add = _scatter("scatter_add")
    scatter_sub = _scatter("scatter_sub")
    scatter_mul = _scatter("scatter_mul")
    scatter_div = _scatter("scatter_div")
    scatter_min = _scatter("scatter_min")
    scatter_max = _scatter("scatter_max")

    def _refuse(self, other: object) -> NoReturn:
        raise TypeError(
            "`v -= x` and its kin would leave the variable as it is, and give its name to a new "
            "tensor. Change it with v.assign_sub(x), v.assign_add(x) or v.assign(value)."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _refuse
    __imatmul__ = __iand__ = __ior__ = __ixor__ = _refuse

    def _change(self, op: Op, *args: Any) -> Tensor:
        """Store `op(self, *args)`. The old array is left as it is: a gradient may yet need it."""

        def store(**arrays: Any) -> Array:
            self._value = op.run({**arrays, op.inputs.names[0]: self._value}, self.device)
            return self._value

        try:
            change = record(
                Op(op.name, op.inputs, op.shape, store), bind(op, self, *args), self.device
            )
        except Exception as error:
            name_the_op(error, op.name)
            raise
        return change if change._value is None else self
