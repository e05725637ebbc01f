"""Ops that give or take booleans. None but `select` has a gradient."""

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import ANY, BOOL, FLOAT, INTEGER, REAL, widen
from kitlib.graph.op import Rounding
from kitlib.graph.parameters import Input, Mask
from kitlib.graph.rules import Spec, check_shape
from kitlib.ops.binary import route
from kitlib.ops.elementwise import elementwise, to_bool
from kitlib.shapes.broadcasting import compatible, known


@elementwise(REAL, gives=to_bool)
def less(x: Input, y: Input) -> Array:
    """x < y.

    >>> less([1, 2, 3], 2).tolist()
    [True, False, False]
    """
    return x < y


@elementwise(REAL, gives=to_bool)
def less_equal(x: Input, y: Input) -> Array:
    """x ≤ y.

    >>> less_equal([1, 2, 3], 2).tolist()
    [True, True, False]
    """
    return x <= y


@elementwise(REAL, gives=to_bool)
def greater(x: Input, y: Input) -> Array:
    """x > y.

    >>> greater([1, 2, 3], 2).tolist()
    [False, False, True]
    """
    return x > y


@elementwise(REAL, gives=to_bool)
def greater_equal(x: Input, y: Input) -> Array:
    """x ≥ y.

    >>> greater_equal([1, 2, 3], 2).tolist()
    [False, True, True]
    """
    return x >= y


@elementwise(ANY, gives=to_bool)
def equal(x: Input, y: Input) -> Array:
    """x = y. NaN equals nothing, not even itself.

    >>> equal([1, 2, 3], 2).tolist()
    [False, True, False]
    """
    return x == y


@elementwise(ANY, gives=to_bool)
def not_equal(x: Input, y: Input) -> Array:
    """x ≠ y.

    >>> not_equal([1, 2, 3], 2).tolist()
    [True, False, True]
    """
    return x != y


@elementwise(BOOL)
def logical_and(x: Input, y: Input) -> Array:
    """Both x and y.

    >>> logical_and([True, False], True).tolist()
    [True, False]
    """
    return x & y


@elementwise(BOOL)
def logical_or(x: Input, y: Input) -> Array:
    """x or y, or both.

    >>> logical_or([True, False], True).tolist()
    [True, True]
    """
    return x | y


@elementwise(BOOL)
def logical_xor(x: Input, y: Input) -> Array:
    """x or y, but not both.

    >>> logical_xor([True, False], True).tolist()
    [False, True]
    """
    return x ^ y


@elementwise(BOOL)
def logical_not(x: Input) -> Array:
    """Not x.

    >>> logical_not([True, False]).tolist()
    [False, True]
    """
    return ~x


@elementwise(FLOAT, gives=to_bool)
def is_finite(x: Input) -> Array:
    """Whether x is neither infinite nor NaN.

    >>> is_finite([1.0, float("inf"), float("nan")]).tolist()
    [True, False, False]
    """
    return array_module(x).isfinite(x)


@elementwise(FLOAT, gives=to_bool)
def is_inf(x: Input) -> Array:
    """Whether x is inf or −inf.

    >>> is_inf([1.0, float("inf"), float("nan")]).tolist()
    [False, True, False]
    """
    return array_module(x).isinf(x)


@elementwise(FLOAT, gives=to_bool)
def is_nan(x: Input) -> Array:
    """Whether x is NaN.

    >>> is_nan([1.0, float("inf"), float("nan")]).tolist()
    [False, False, True]
    """
    return array_module(x).isnan(x)


def _select_shape(condition: Spec, x: Spec, y: Spec) -> Spec:
    check_shape("y", y.shape, x.shape, "like x (select does not broadcast)")
    shape = tuple(map(known, x.shape, y.shape))
    if not any(compatible(condition.shape, allowed) for allowed in ((), shape[:1], shape)):
        raise ValueError(
            f"condition must be a scalar, a vector that chooses rows, or have x's shape {shape}; "
            f"got shape {condition.shape}"
        )
    return Spec(shape, x.dtype)


def _by_rows(condition: Array, x: Array) -> Array:
    return condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))


@op(_select_shape, ANY, Rounding.EXACT)
def select(condition: Mask, x: Input, y: Input) -> Array:
    """x where the condition holds, else y. A vector chooses rows; in `np.where` it is columns.

    >>> select([True, False], [[1, 2], [3, 4]], [[0, 0], [0, 0]]).tolist()
    [[1, 2], [0, 0]]
    """
    return array_module(x).where(_by_rows(condition, x), widen(x), widen(y))


@gradient_of(select)
def _select_backward(upstream: Array, condition: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return route(upstream, _by_rows(condition, x), x, y)


# Behind a tensor's & | ^ ~, which are logical on booleans and bitwise on integers.


@elementwise(INTEGER + BOOL)
def bitwise_and(x: Input, y: Input) -> Array:
    return x & y


@elementwise(INTEGER + BOOL)
def bitwise_or(x: Input, y: Input) -> Array:
    return x | y


@elementwise(INTEGER + BOOL)
def bitwise_xor(x: Input, y: Input) -> Array:
    return x ^ y


@elementwise(INTEGER + BOOL)
def invert(x: Input) -> Array:
    return ~x
