"""Ops that join arrays into one, and cut one into several."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.defining import gradient_of, op
from kitlib.graph.dtypes import ANY
from kitlib.graph.op import Rounding
from kitlib.graph.parameters import Attribute, Axis, Input, InputList
from kitlib.graph.rules import Spec, check_axis, check_shape
from kitlib.shapes.attributes import Shape, integer, is_sequence, positive, size
from kitlib.shapes.broadcasting import agree, known


def common_spec(values: Sequence[Spec], free_axis: int | None = None) -> Spec:
    """The shape that a list of arrays share, but for one axis if it is given."""
    if not values:
        raise ValueError("values is empty: give at least one array")
    shape: Shape = values[0].shape
    for i, x in enumerate(values):
        shape = tuple(None if axis == free_axis else n for axis, n in enumerate(shape))
        check_shape(f"values[{i}]", x.shape, shape, "like those before it")
        shape = tuple(map(known, shape, x.shape))
    return Spec(shape, values[0].dtype)


def _stack_shape(values: Sequence[Spec], axis: int) -> Spec:
    shape, dtype = common_spec(values)
    axis = check_axis(axis, len(shape) + 1)
    return Spec((*shape[:axis], len(values), *shape[axis:]), dtype)


@op(_stack_shape, ANY, Rounding.EXACT)
def stack(values: InputList, axis: Axis = 0) -> Array:
    """Join arrays of one shape along a new axis: y[..., i, ...] = values[i].

    >>> stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    return array_module(values[0]).stack(values, axis)


@gradient_of(stack)
def _stack_backward(upstream: Array, values: Sequence[Array], axis: int) -> list[Array]:
    return unstack(upstream, axis=axis)


def _unstack_shape(x: Spec, num: int | None, axis: int) -> list[Spec]:
    axis = check_axis(axis, len(x.shape))
    if not agree(num, x.shape[axis]):
        raise ValueError(f"num={num}, but axis {axis} of shape {x.shape} has {x.shape[axis]}")
    count = known(num, x.shape[axis])
    if count is None:
        raise ValueError(f"axis {axis} of shape {x.shape} has an unknown size: give it as num")
    return [Spec(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)] * count


@op(_unstack_shape, ANY, Rounding.EXACT)
def unstack(
    x: Input, num: Annotated[int, Attribute(size)] | None = None, axis: Axis = 0
) -> list[Array]:
    """Cut x into a list of arrays that lack one axis: y[i] = x[..., i, ...].

    >>> [y.tolist() for y in unstack([[1, 2], [3, 4]], axis=1)]
    [[1, 3], [2, 4]]
    """
    x = array_module(x).moveaxis(x, axis, 0)
    return [x[i, ...].copy() for i in range(len(x))]


@gradient_of(unstack)
def _unstack_backward(upstream: list[Array], x: Array, num: int | None, axis: int) -> Array:
    return stack(upstream, axis) if upstream else array_module(x).zeros_like(x)


def _concat_shape(values: Sequence[Spec], axis: int) -> Spec:
    axis = check_axis(axis, len(values[0].shape)) if values else 0
    shape, dtype = common_spec(values, free_axis=axis)
    sizes: Any = [x.shape[axis] for x in values]
    return Spec((*shape[:axis], None if None in sizes else sum(sizes), *shape[axis + 1 :]), dtype)


@op(_concat_shape, ANY, Rounding.EXACT)
def concat(values: InputList, axis: Axis = 0) -> Array:
    """Join arrays end to end along an axis that they have.

    >>> concat([[1, 2], [3]]).tolist()
    [1, 2, 3]
    """
    return array_module(values[0]).concatenate(values, axis)


@gradient_of(concat)
def _concat_backward(upstream: Array, values: Sequence[Array], axis: int) -> list[Array]:
    return split(upstream, [x.shape[axis] for x in values], axis)


def _count_or_sizes(name: str, value: Any) -> int | tuple[int, ...]:
    if not is_sequence(value):
        return positive(name, value)
    sizes = tuple(integer(name, n, least=-1) for n in value)
    if sizes.count(-1) > 1:
        raise ValueError(f"{name} may hold only one -1; got {sizes}")
    return sizes


Parts = Annotated[int | Sequence[int] | Any, Attribute(_count_or_sizes, (2, 3, (1, 2), (2, -1, 1)))]


def _split_shape(x: Spec | Array, num_or_size_splits: Parts, axis: int) -> list[Spec]:
    axis = check_axis(axis, len(x.shape))
    n, asked = x.shape[axis], num_or_size_splits
    if isinstance(asked, int):
        sizes: Any = [None if n is None else n // asked] * asked
    else:
        rest = None if n is None else max(n - sum(asked) - 1, 0)
        sizes = [rest if size == -1 else size for size in asked]
    if n is not None and sum(sizes) != n:
        parts = f"{asked} equal parts" if isinstance(asked, int) else f"parts of sizes {asked}"
        raise ValueError(f"axis {axis} of shape {x.shape} cannot be cut into {parts}")
    return [Spec((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype) for size in sizes]


@op(_split_shape, ANY, Rounding.EXACT)
def split(x: Input, num_or_size_splits: Parts, axis: Axis = 0) -> list[Array]:
    """Cut an axis into a number of equal parts, or into parts of given sizes (one may be -1).

    >>> [y.tolist() for y in split([1, 2, 3], [1, -1])]
    [[1], [2, 3]]
    """
    sizes: Any = [part.shape[axis] for part in _split_shape(x, num_or_size_splits, axis)]
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    before = (slice(None),) * (axis % x.ndim)
    return [x[(*before, slice(start, stop))].copy() for start, stop in edges]


@gradient_of(split)
def _split_backward(upstream: list[Array], x: Array, num_or_size_splits: Parts, axis: int) -> Array:
    return concat(upstream, axis)
