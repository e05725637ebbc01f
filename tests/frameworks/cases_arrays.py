"""Random calls of the ops that join, reduce and index arrays."""

import numpy as np

from kitlib import SparseTensor
from tests.frameworks.cases_elementwise import any_shape, nonzero, operand
from tests.frameworks.comparison import Case, cases_of
from tests.helpers import pick, random_array, random_sizes

SCATTERS = [f"scatter_{how}" for how in ("update", "add", "sub", "mul", "div", "min", "max")]


def shape_and_axis(rng):
    shape = random_sizes(rng, rng.integers(1, 5))
    return shape, int(rng.integers(-len(shape), len(shape)))


@cases_of("stack", "concat")
def joining(tf, rng, dtype, name):
    shape, axis = shape_and_axis(rng)
    shapes = np.array([shape] * rng.integers(2, 5))
    if name == "concat":
        shapes[:, axis] = random_sizes(rng, len(shapes), least=0)
    values = [random_array(rng, shape, dtype) for shape in shapes]
    return Case(lambda *xs: getattr(tf, name)(list(xs), axis), {"values": values, "axis": axis})


@cases_of("unstack")
def unstack(tf, rng, dtype, name):
    shape, axis = shape_and_axis(rng)
    how = {"num": pick(rng, None, shape[axis]), "axis": axis}
    return Case(lambda x: tf.unstack(x, **how), {"x": random_array(rng, shape, dtype), **how})


@cases_of("split")
def split(tf, rng, dtype, name):
    shape, axis = shape_and_axis(rng)
    n, first = shape[axis], int(rng.integers(shape[axis] + 1))
    how = {"num_or_size_splits": pick(rng, n, [first, n - first], [-1, first]), "axis": axis}
    return Case(lambda x: tf.split(x, **how), {"x": random_array(rng, shape, dtype), **how})


@cases_of("reshape")
def reshape(tf, rng, dtype, name):
    x = random_array(rng, shape_and_axis(rng)[0], dtype)
    shape = pick(rng, x.shape[::-1], (-1,), (x.shape[-1], -1, 1))
    return Case(lambda x: tf.reshape(x, shape), {"x": x, "shape": shape})


@cases_of("transpose")
def transpose(tf, rng, dtype, name):
    x = random_array(rng, any_shape(rng), dtype)
    perm = pick(rng, None, rng.permutation(x.ndim).tolist() or None)
    return Case(lambda x: tf.transpose(x, perm), {"x": x, "perm": perm})


@cases_of("reduce_sum", "reduce_mean", count=60)
def reduction(tf, rng, dtype, name):
    shape, axis = shape_and_axis(rng)
    several = np.flatnonzero(rng.integers(2, size=len(shape))).tolist()
    how = {"axis": pick(rng, None, axis, several), "keepdims": pick(rng, False, True)}
    x = (operand if np.dtype(dtype).kind in "iu" else random_array)(rng, shape, dtype)
    return Case(lambda x: getattr(tf, name)(x, **how), {"x": x, **how})


@cases_of("matmul", count=45)
def matmul(tf, rng, dtype, name):
    rows, inner, columns = random_sizes(rng, 3, least=int(rng.random() > 0.2), most=6)
    left, right = pick(rng, ((), ()), ((2,), ()), ((3, 1), (2,)), ((2,), (2,)))
    a, b = (*left, rows, inner), (*right, inner, columns)
    return Case(tf.matmul, {"a": random_array(rng, a, dtype), "b": random_array(rng, b, dtype)})


def scattered(tf, name):
    def scatter(params, indices, updates):
        variable = tf.Variable(params)
        op = getattr(tf.raw_ops, "Resource" + name.title().replace("_", ""))
        op(resource=variable.handle, indices=indices, updates=updates)
        return variable.read_value()

    return scatter


@cases_of(*SCATTERS, count=45)
def scatter(tf, rng, dtype, name):
    params = operand(rng, random_sizes(rng, rng.integers(1, 4)), dtype)
    shape = random_sizes(rng, rng.integers(3), least=int(rng.random() > 0.1), most=3)
    indices = rng.integers(len(params), size=shape).astype(pick(rng, "int32", "int64"))
    rows = shape + params.shape[1:]
    updates = random_array(rng, pick(rng, rows, rows, ()), dtype)
    updates = nonzero(updates) if name == "scatter_div" else updates
    arguments = {"params": params, "indices": indices, "updates": updates}
    return Case(scattered(tf, name), arguments, differentiate=0)  # a variable's have no gradient


@cases_of("sparse_dense_matmul", count=120)
def sparse(tf, rng, dtype, name):
    rows, inner, columns = random_sizes(rng, 3, most=6)
    how = {"adjoint_a": pick(rng, False, True), "adjoint_b": pick(rng, False, True)}
    shape = (inner, rows) if how["adjoint_a"] else (rows, inner)
    indices = rng.integers(shape, size=(rng.integers(15), 2))  # in no order, and with repeats
    a = SparseTensor(indices, random_array(rng, (len(indices),), dtype), shape)
    b = random_array(rng, (columns, inner) if how["adjoint_b"] else (inner, columns), dtype)

    def product(indices, values, b):
        return tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, shape), b, **how)

    return Case(product, {"a": a, "b": b, "algorithm": pick(rng, "sorted", "atomic"), **how})


@cases_of("softmax")
def softmax(tf, rng, dtype, name):
    shape, axis = shape_and_axis(rng)
    logits = (random_array(rng, shape) * pick(rng, 1, 3) + pick(rng, 0, 100)).astype(dtype)
    return Case(lambda logits: tf.nn.softmax(logits, axis), {"logits": logits, "axis": axis})


@cases_of("sparse_softmax_cross_entropy", count=60)
def cross_entropy(tf, rng, dtype, name):
    shape = random_sizes(rng, rng.integers(4), least=int(rng.random() > 0.1))
    classes = pick(rng, 1, 2, 7)
    logits = (random_array(rng, (*shape, classes)) * pick(rng, 1, 1000)).astype(dtype)
    labels = rng.integers(classes, size=shape).astype(pick(rng, "int32", "int64"))

    def loss(logits, labels):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    return Case(loss, {"logits": logits, "labels": labels})
