"""Unpooling: send each value back to the place that max pooling took it from."""

import math
from typing import Any

from kitlib.devices.arrays import Array, array_module
from kitlib.graph.dtypes import INDEX, REAL, widen
from kitlib.graph.op import gradient_of, op
from kitlib.graph.rules import Spec, check_rank, check_shape, image_shape, same_dtype
from kitlib.ops.fast import unpool as fast
from kitlib.ops.fast.shortcuts import sped_up
from kitlib.ops.segments import check_range, sum_by_index
from kitlib.shapes.attributes import Shape, flag, shape
from kitlib.shapes.broadcasting import agree, known


def _unpool_shape(
    values: Spec, indices: Spec, output_shape: Shape, include_batch_in_index: bool
) -> Spec:
    image_shape("values", values.shape, "NHWC")
    check_shape("indices", indices.shape, values.shape, "one index per value")
    same_dtype(INDEX, indices=indices)
    batch, *image = check_rank("output_shape", output_shape, "batch", "...", "...", "...")
    if None in image or not agree(batch, values.shape[0]):
        raise ValueError(
            f"output_shape must be the shape that was pooled, with the batch of values "
            f"{values.shape}; got {output_shape}"
        )
    return Spec((known(batch, values.shape[0]), *image), same_dtype(REAL, values=values))


def _flat_indices(indices: Array, output_shape: Any, with_batch: bool) -> Array:
    """Indices into the whole batch."""
    batch, per_image = len(indices), math.prod(output_shape[1:])
    mend = "Pooling and unpooling need the same shape and include_batch_in_index."
    check_range("indices", indices, per_image * (batch if with_batch else 1), mend)
    starts = array_module(indices).arange(batch).reshape(batch, 1, 1, 1) * per_image
    return indices if with_batch else indices + starts


@op(_unpool_shape, "values", "indices", output_shape=shape, include_batch_in_index=flag)
@sped_up(fast.unpooled)
def max_unpool2d(
    values: Array, indices: Array, output_shape: Any, include_batch_in_index: bool = False
) -> Array:
    """Put each value back at its flat index, with zeros elsewhere. Repeated indices add.

    >>> max_unpool2d([[[[9], [4]]]], [[[[1], [2]]]], (1, 1, 4, 1)).ravel().tolist()
    [0, 9, 4, 0]
    """
    sizes = (len(values), *output_shape[1:])
    flat = _flat_indices(indices, sizes, include_batch_in_index).reshape(-1)
    return sum_by_index(flat, widen(values).reshape(-1), math.prod(sizes)).reshape(sizes)


@gradient_of(max_unpool2d)
def _unpool_backward(
    upstream: Array, values: Array, indices: Array, output_shape: Any, include_batch_in_index: bool
) -> Array:
    return upstream.reshape(-1)[_flat_indices(indices, output_shape, include_batch_in_index)]
