"""The calls that random ones miss: special values, empty arrays and bad attributes."""

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph.arguments import bind
from kitlib.graph.dtypes import FLOAT, INTEGER
from kitlib.graph.op import find_op
from tests.frameworks.cases_arrays import SCATTERS, scattered
from tests.frameworks.cases_elementwise import BINARY, UNARY, counterpart
from tests.frameworks.comparison import Case, compare, in_kitlib, in_tensorflow, seeded
from tests.helpers import doubled, gradients_on, roundoff

pytestmark = pytest.mark.frameworks

INF, NAN = float("inf"), float("nan")
FLOATS = [0, 1, -1, 0.1, 0.5, -0.5, 1.5, 2.5, 3, 40, -40, 1000, -1000, INF, -INF, NAN]


def assert_each_close(got, expected, least=0):
    """Unlike assert_close, this measures each error against its own element."""
    assert got.dtype == expected.dtype
    unit = 16 * roundoff(got.dtype)
    if unit:
        np.testing.assert_allclose(doubled(got), doubled(expected), unit, max(least * unit, 1e-30))
    else:
        np.testing.assert_array_equal(got, expected)


def every_pair(name, values):
    return [values] if name in UNARY else [x.ravel() for x in np.meshgrid(values, values)]


@pytest.mark.parametrize("name", [n for n in UNARY + BINARY if not n.startswith("logical")])
def test_special_floats(tf, name):
    for dtype in FLOAT:
        xs = every_pair(name, np.array(FLOATS).astype(dtype))
        tensors = list(map(tf.constant, xs))
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            theirs = counterpart(tf, name)(*tensors)
        y = getattr(kl, name)(*xs)
        assert_each_close(y, theirs.numpy())
        if y.dtype.name in ("float32", "float64") and name != "imag":
            found = gradients_on("cpu", name, np.ones_like(y), *xs)
            for got, expected in zip(found, tape.gradient(theirs, tensors), strict=True):
                assert (got is None) == (expected is None)
                if got is not None:
                    assert_each_close(got, expected.numpy(), least=1)


@pytest.mark.parametrize("dtype", INTEGER)
def test_integers_at_their_limits(tf, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [least, least + 1, -7, -2, -1, 0, 1, 2, 7, 2**40 + 1, 2**53 + 1, most - 1, most]
    values = np.array([n for n in values if least <= n <= most], dtype)
    compared = 0
    for name in UNARY + BINARY:
        xs = every_pair(name, values)
        if name in ("floordiv", "mod", "pow"):
            xs = [x[xs[1] >= 0 if name == "pow" else xs[1] != 0] for x in xs]
        case = Case(counterpart(tf, name), dict(zip("xy", xs, strict=False)))
        if (ours := in_kitlib(name, case)) is not None:
            assert_each_close(ours[0], in_tensorflow(tf, name, case)[0])
            compared += 1
    assert compared >= 20


def test_complex_sigmoid_saturates(tf):
    z = np.complex64([-100 + 1j, 100 + 1j, -1000, 1000])
    compare(tf, "sigmoid", Case(tf.sigmoid, {"x": z}), seeded())


def test_rank_6_with_every_other_axis_empty_or_stretched(tf):
    x, y = np.ones((2, 1, 0, 1, 3, 3), "float32"), np.ones((1, 4, 1, 2, 3, 3), "float32")
    assert compare(tf, "multiply", Case(tf.multiply, {"x": x, "y": y}), seeded()) == 2


@pytest.mark.parametrize("name", SCATTERS)
def test_scatters_of_nan_and_infinity(tf, name):
    stored, first, second = np.meshgrid(*[np.float32([1, 2, INF, -INF, NAN])] * 3)
    arguments = {"params": stored[None], "indices": [0, 0], "updates": np.stack([first, second])}
    compare(tf, name, Case(scattered(tf, name), arguments, differentiate=0), seeded())


def zeros(*shape):
    return np.zeros(shape, "float32")


def ints(*values):
    return np.array(values, "int32")


def sparse(position):
    return kl.SparseTensor([position], zeros(1), (2, 3))


def sparse_product(tf, indices, values, b):
    return tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, (2, 3)), b)


def xent(tf, logits, labels):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def fused(tf, *arrays):
    return tf.compat.v1.nn.fused_batch_norm(*arrays)


IMAGE = zeros(1, 4, 4, 2)
WILD = np.float32([[INF, 1], [-INF, 1], [-INF, -INF], [NAN, 1]])
ALL_PADDING = [[0, 0], [0, 0], [2, 0], [0, 0]]

# kitlib's op and its arguments, then TensorFlow's call on the arrays among them.
TAKEN = [
    ("softmax", [WILD], lambda tf, x: tf.nn.softmax(x)),
    ("sparse_softmax_cross_entropy", [WILD, ints(0, 1, 0, 1)], xent),
    ("sparse_softmax_cross_entropy", [zeros(0, 3), ints()], xent),
    ("reduce_mean", [zeros(0)], lambda tf, x: tf.reduce_mean(x)),
    ("reduce_mean", [ints()], lambda tf, x: tf.reduce_mean(x)),
    ("reduce_mean", [np.int64([-(2**63), 0])], lambda tf, x: tf.reduce_mean(x)),
    ("reshape", [zeros(0, 3, 2), (0, -1)], lambda tf, x: tf.reshape(x, (0, -1))),
    ("reshape", [zeros(0, 3), (-1, 3)], lambda tf, x: tf.reshape(x, (-1, 3))),
    ("cast", [np.complex64([1j, 1]), "bool"], lambda tf, x: tf.cast(x, "bool")),
    ("cast", [np.float32([NAN, -0.0]), "bool"], lambda tf, x: tf.cast(x, "bool")),
    ("floordiv", [ints(), ints(0)], lambda tf, x, y: x // y),
    ("matmul", [np.full((2, 1, 3), 200, "int16"), np.full((3, 2), 99, "int16")], None),
    ("unstack", [zeros(0, 3)], lambda tf, x: tf.unstack(x)),
    ("batch_norm", [zeros(1, 1, 1, 2) + 5, zeros(2) + 1, zeros(2)], fused),
    ("space_to_depth", [zeros(0, 2, 2, 1), 2], lambda tf, x: tf.nn.space_to_depth(x, 2)),
    ("resize", [zeros(0, 2, 2, 1), (3, 3)], lambda tf, x: tf.image.resize(x, (3, 3))),
    (
        "resize",
        [np.float32([[[INF], [1], [NAN]]]), (1, 6), "area"],
        lambda tf, x: tf.image.resize(x, (1, 6), "area"),
    ),
    *(
        (name, [zeros(*shape), 2, 2, "SAME"], lambda tf, x, f=name: vars(tf.nn)[f](x, 2, 2, "SAME"))
        for name in ("max_pool2d", "avg_pool2d")
        for shape in [(0, 3, 3, 1), (1, 0, 3, 1), (1, 3, 3, 0)]
    ),
    (
        "conv2d",
        [zeros(0, 3, 3, 1), zeros(2, 2, 1, 4)],
        lambda tf, x, w: tf.nn.conv2d(x, w, 1, "VALID"),
    ),
]

REFUSED = [
    ("floordiv", [ints(1), ints(0)], lambda tf, x, y: x // y),
    ("mod", [ints(1), ints(0)], lambda tf, x, y: x % y),
    ("pow", [ints(2), ints(-1)], None),
    ("equal", [zeros(2), zeros(3)], None),
    ("accumulate_n", [[]], lambda tf: tf.math.accumulate_n([])),
    ("stack", [[]], lambda tf: tf.raw_ops.Pack(values=[])),
    ("concat", [[zeros(), zeros()]], lambda tf, *xs: tf.concat(list(xs), 0)),
    ("unstack", [zeros()], None),
    ("split", [zeros(3), [-1, -1]], lambda tf, x: tf.split(x, [-1, -1])),
    ("reshape", [zeros(4), [-1, -1]], lambda tf, x: tf.reshape(x, [-1, -1])),
    ("transpose", [zeros(2, 2), [0, 0]], lambda tf, x: tf.transpose(x, [0, 0])),
    ("reduce_sum", [zeros(2, 2), [0, 0]], lambda tf, x: tf.reduce_sum(x, [0, 0])),
    ("softmax", [zeros()], lambda tf, x: tf.nn.softmax(x)),
    ("matmul", [zeros(2), zeros(2, 2)], None),
    ("bias_add", [zeros(2), zeros(2)], lambda tf, x, bias: tf.nn.bias_add(x, bias)),
    (
        "select",
        [np.ones(3, bool), zeros(2, 3), zeros(2, 3)],
        lambda tf, *xs: tf.compat.v1.where(*xs),
    ),
    ("conv2d", [IMAGE, zeros(1, 1, 3, 1)], lambda tf, x, w: tf.nn.conv2d(x, w, 1, "VALID")),
    ("conv2d", [IMAGE, zeros(1, 1, 2, 1), 0], lambda tf, x, w: tf.nn.conv2d(x, w, 0, "VALID")),
    ("conv2d", [IMAGE[0], zeros(1, 1, 2, 1)], lambda tf, x, w: tf.nn.conv2d(x, w, 1, "VALID")),
    (
        "conv2d_backprop_filter",
        [IMAGE, (2, 2, 2, 2), IMAGE],
        lambda tf, x, dy: tf.compat.v1.nn.conv2d_backprop_filter(
            x, (2, 2, 2, 2), dy, [1] * 4, "VALID"
        ),
    ),
    ("max_pool2d", [IMAGE, 2, 1, "FULL"], lambda tf, x: tf.nn.max_pool2d(x, 2, 1, "FULL")),
    (
        "max_pool2d",
        [IMAGE, 2, 1, ALL_PADDING],
        lambda tf, x: tf.nn.max_pool2d(x, 2, 1, ALL_PADDING),
    ),
    ("avg_pool2d", [IMAGE, 0, 1], lambda tf, x: tf.nn.avg_pool2d(x, 0, 1, "VALID")),
    (
        "max_pool_with_argmax",
        [IMAGE[0], 2, 2],
        lambda tf, x: tf.nn.max_pool_with_argmax(x, 2, 2, "VALID"),
    ),
    ("resize", [zeros(4, 4), (2, 2)], lambda tf, x: tf.image.resize(x, (2, 2))),
    ("resize", [IMAGE, (0, 2)], lambda tf, x: tf.image.resize(x, (0, 2))),
    ("resize", [zeros(1, 0, 2, 1), (2, 2)], lambda tf, x: tf.image.resize(x, (2, 2))),
    ("space_to_depth", [IMAGE, 1], lambda tf, x: tf.nn.space_to_depth(x, 1)),
    ("batch_norm", [IMAGE, zeros(3), zeros(3)], fused),
    ("sparse_softmax_cross_entropy", [zeros(1, 0), ints(0)], xent),
    ("sparse_dense_matmul", [sparse([0, 0]), zeros(2, 2)], sparse_product),
    ("sparse_dense_matmul", [sparse([2, 0]), zeros(3, 2)], sparse_product),
    ("sparse_dense_matmul", [sparse([0, -1]), zeros(3, 2)], sparse_product),
    *(
        (name, arguments, lambda tf, *xs, name=name: scattered(tf, name)(*xs))
        for name in SCATTERS
        for arguments in [
            [zeros(2), ints(-1), zeros(1) + 1],
            [zeros(2), ints(2), zeros(1) + 1],
            [zeros(2, 3), ints(0, 1), zeros(1, 3) + 1],
        ]
    ),
    *(
        ("scatter_div", [x + 1, ints(0), x], lambda tf, *xs: scattered(tf, "scatter_div")(*xs))
        for x in (zeros(1), ints(0))
    ),
]


def as_case(tf, name, args, theirs):
    arguments = bind(find_op(name), *args)
    return Case(
        getattr(tf, name) if theirs is None else lambda *xs: theirs(tf, *xs), arguments, 0, 0
    )


@pytest.mark.parametrize(("name", "args", "theirs"), TAKEN, ids=[row[0] for row in TAKEN])
def test_both_take(tf, name, args, theirs):
    compare(tf, name, as_case(tf, name, args, theirs), seeded())


@pytest.mark.parametrize(("name", "args", "theirs"), REFUSED, ids=[row[0] for row in REFUSED])
def test_both_refuse(tf, name, args, theirs):
    with pytest.raises((ValueError, ZeroDivisionError), match=f"^{name}: "):
        getattr(kl, name)(*args)
    arrays = [tf.constant(x) for x in arrays_in(args)]
    with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, ValueError)):
        getattr(tf, name)(*arrays) if theirs is None else theirs(tf, *arrays)


def arrays_in(value):
    if isinstance(value, kl.SparseTensor):
        return [value.indices, value.values]
    if isinstance(value, list):
        return [x for item in value for x in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []
