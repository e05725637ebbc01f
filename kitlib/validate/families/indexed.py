"""Ops that follow indices: the scatters, unpooling and the sparse product."""

import math
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.validate.draws import Draw
from kitlib.validate.subjects import Family, Knobs, Subject, Terms, Variants, sums_of_products


def _one_of_each(keys: Array, which: str | None) -> Array:
    """The positions of the first, or of the last, of each key. With None, all positions."""
    if which is None:
        return np.arange(len(keys))
    first = np.unique(keys if which == "first" else keys[::-1], return_index=True)[1]
    return np.sort(first if which == "first" else len(keys) - 1 - first)


def draw_scatter(d: Draw, name: str) -> Arguments:
    rows, count = d.size("rows", 1, 6), 0 if d.theme == "empty" else d.size("indices", 1, 9)
    row = [d.size(f"axis {axis}", 1, 4) for axis in range(1, d.pick("rank", [1, 2, 2, 3]))]
    indices = d.indices([count], rows, bad=[-1, rows, -rows])
    updates = d.array([count, *row])
    if name in ("scatter_mul", "scatter_div"):  # keep a long product in range, and off zero
        wide = updates.astype(complex if d.dtype.kind == "c" else float)
        size = np.clip(abs(wide), 1, 3) if d.dtype.kind in "iu" else 0.8 + abs(wide) % 0.4
        updates = (np.where(wide == 0, 1, np.sign(wide)) * size).astype(d.dtype)
    arguments = {"params": d.array([rows, *row]), "indices": indices, "updates": updates}
    return arguments | {"out_of_range": d.pick("out_of_range", ["raise", "skip"])}


def scatter_terms(subject: Subject, a: Arguments, outputs: list[Array]) -> list[Terms | None]:
    count = np.unique(a["indices"], return_counts=True)[1].max(initial=0) + 1
    if subject.gradient:  # a scalar update sums the gradients of every row
        summed = abs(a["upstream"]).sum() * count if a["updates"].ndim == 0 else 0
        return [Terms(count, abs(y) + summed, stepwise=True) for y in outputs]
    if subject.name in ("scatter_mul", "scatter_div"):
        return [Terms(count, abs(outputs[0]), stepwise=True)]
    if subject.name not in ("scatter_add", "scatter_sub"):
        return [None]
    sign = 1 if subject.name == "scatter_add" else -1
    sizes = subject.run(a | {"params": abs(a["params"]), "updates": sign * abs(a["updates"])})
    return [Terms(count, sizes[0])]


def scatter_model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    if subject.gradient:
        return subject.run(a)
    indices, rows, row = a["indices"].ravel(), len(a["params"]), a["params"].shape[1:]
    updates = np.broadcast_to(a["updates"], a["indices"].shape + row).reshape(len(indices), *row)
    wrapped = {"all": indices % rows, "negative": np.where(indices < 0, indices + rows, indices)}
    indices = (wrapped | {"clamped": indices.clip(0, rows - 1)}).get(knobs.get("wrap", ""), indices)
    kept = _one_of_each(indices, knobs.get("keep"))
    return subject.run(a | {"indices": indices[kept], "updates": updates[kept]})


KEEPS: Any = {"duplicates-overwritten": [{"keep": "last"}, {"keep": "first"}]}
WRAPS: Any = {"index-wraps": [{"wrap": how} for how in ("negative", "all", "clamped")]}


def draw_unpool(d: Draw, name: str) -> Arguments:
    batch, channels = d.batch(), d.size("channels", 1, 3)
    shape = batch, d.size("rows", 1, 3), d.size("columns", 1, 4), channels
    larger = batch, shape[1] + d.pick("more rows", range(3)), shape[2] + 1, channels
    output_shape = d.pick("output_shape", [larger])
    per_image = math.prod(output_shape[1:])
    # As pooling gives them: each index stays in its own channel, and in its own image.
    indices = d.indices(shape, per_image // channels, bad=[batch * per_image]) * channels
    indices += np.arange(channels)
    with_batch = d.pick("include_batch_in_index", [False, True])
    indices += np.arange(batch).reshape(-1, 1, 1, 1) * per_image * with_batch
    how = {"output_shape": output_shape, "include_batch_in_index": with_batch}
    return {"values": d.array(shape), "indices": indices, **how}


def unpool_model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    batch, per_image = len(a["values"]), math.prod(a["output_shape"][1:])
    starts = np.arange(batch).reshape(-1, 1, 1, 1) * per_image
    flat = a["indices"] + (0 if knobs.get("batch", a["include_batch_in_index"]) else starts)
    a = a | {"indices": flat, "include_batch_in_index": True}
    if subject.gradient:
        return subject.run(a)
    values, kept = np.zeros_like(a["values"]), _one_of_each(flat.ravel(), knobs.get("keep"))
    values.flat[kept] = a["values"].flat[kept]
    return subject.run(a | {"values": values})


def draw_sparse(d: Draw, name: str) -> Arguments:
    rows, inner, columns = d.size("rows"), d.size("inner size"), d.size("columns", 1, 4)
    count = 0 if d.theme == "empty" else d.size("entries", 1, 12)
    how = {name: d.pick(name, [False, True]) for name in ("adjoint_a", "adjoint_b")}
    positions = [d.indices([count], rows, bad=[rows]), d.indices([count], inner, bad=[inner])]
    step = -1 if how["adjoint_a"] else 1
    a = SparseTensor(np.stack(positions[::step], 1), d.array([count]), (rows, inner)[::step])
    return {"a": a, "b": d.array((inner, columns)[:: -1 if how["adjoint_b"] else 1]), **how}


def sparse_model(subject: Subject, a: Arguments, knobs: Knobs) -> list[Array]:
    if subject.gradient:
        return subject.run(a)
    indices, values, b = a["a"].indices, a["a"].values, a["b"]
    plain = knobs.get("plain", "")
    values = values.conj() if a["adjoint_a"] and "a" in plain else values
    b = b.conj() if a["adjoint_b"] and "b" in plain else b
    per, which = knobs.get("keep", ("row", None))
    rows = indices[:, int(a["adjoint_a"])]
    kept = _one_of_each(rows if per == "row" else indices @ [a["a"].dense_shape[1], 1], which)
    sparse = SparseTensor(indices[kept], values[kept], a["a"].dense_shape)
    return subject.run(a | {"a": sparse, "b": b})


def sparse_variants(subject: Subject) -> Variants:
    keeps = [(per, which) for per in ("position", "row") for which in ("last", "first")]
    return {
        "duplicates-overwritten": [{"keep": how} for how in keeps],
        "adjoint-not-conjugated": [{"plain": which} for which in ("ab", "a", "b")],
    }


SCATTER = Family(
    [f"scatter_{name}" for name in ("update", "add", "sub", "mul", "div", "min", "max")],
    draw_scatter,
    scatter_terms,
    ["bad index"],
    scatter_model,
    lambda subject: KEEPS | WRAPS,
)
UNPOOL = Family(
    ["max_unpool2d"],
    draw_unpool,
    sums_of_products,
    ["bad index"],
    unpool_model,
    lambda subject: KEEPS | {"argmax-includes-batch": [{"batch": True}]},
)
SPARSE = Family(
    ["sparse_dense_matmul"],
    draw_sparse,
    sums_of_products,
    ["bad index"],
    sparse_model,
    sparse_variants,
    products=True,
)
