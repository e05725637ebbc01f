"""onnx.reference's side of each row: a graph of one node. Images become NCHW beforehand."""

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator


def _pads(padding):
    if isinstance(padding, str):
        return {"auto_pad": "SAME_UPPER"} if padding == "SAME" else {}
    return {"pads": [amount for side in zip(*padding, strict=True) for amount in side]}


def _node(kind, *arrays, outputs=1, **attributes):
    names = ["" if x is None else f"x{i}" for i, x in enumerate(arrays)]
    feed = {name: np.ascontiguousarray(x) for name, x in zip(names, arrays, strict=True) if name}
    node = helper.make_node(kind, names, [f"y{i}" for i in range(outputs)], **attributes)
    ins, outs = (list(map(helper.make_empty_tensor_value_info, n)) for n in (feed, node.output))
    evaluator = ReferenceEvaluator(helper.make_model(helper.make_graph([node], kind, ins, outs)))
    return lambda: evaluator.run(None, feed)


class Onnx:
    name = "onnx.reference"
    version = onnx.__version__

    def prepare(self, op, arguments):
        self.axes = None
        return getattr(self, op)(**arguments)

    def wait(self):
        pass

    def fetch(self, result):
        return result[0].transpose(self.axes) if self.axes else result[0]

    def images(self, x):
        self.axes = (0, 2, 3, 1)
        return x.transpose(0, 3, 1, 2)

    def conv2d(self, x, filters, strides, padding, dilations, kind="Conv", **_):
        operands = self.images(x), filters.transpose(3, 2, 0, 1)
        return _node(kind, *operands, strides=strides, dilations=dilations, **_pads(padding))

    def conv2d_transpose(self, **arguments):
        return self.conv2d(kind="ConvTranspose", **arguments)

    def max_pool2d(self, x, ksize, strides, padding, kind="MaxPool", outputs=1, **_):
        geometry = {"kernel_shape": ksize, "strides": strides, **_pads(padding)}
        return _node(kind, self.images(x), outputs=outputs, **geometry)

    def max_pool_with_argmax(self, **arguments):
        return self.max_pool2d(outputs=2, **arguments)

    def max_unpool2d(self, values, indices, output_shape, **_):
        batch, rows, columns, channels = output_shape
        planes = np.arange(batch * channels).reshape(batch, 1, 1, channels)
        flat = planes * rows * columns + indices // channels
        operands = self.images(values), self.images(flat)
        return _node("MaxUnpool", *operands, kernel_shape=(2, 2), strides=(2, 2))

    def avg_pool2d(self, **arguments):
        return self.max_pool2d(kind="AveragePool", **arguments)

    def resize(self, x, size, method, antialias, **_):
        mode = {"mode": method.removeprefix("bi"), "nearest_mode": "round_prefer_ceil"}
        weights = {"antialias": int(antialias), "cubic_coeff_a": -0.5, "exclude_outside": 1}
        sizes = np.array([len(x), x.shape[3], *size])
        return _node("Resize", self.images(x), None, None, sizes, **mode, **weights)

    def batch_norm(self, x, scale, offset, mean, variance, epsilon, **_):
        training = mean is None
        vectors = scale, offset, *((offset, scale) if training else (mean, variance))
        options = {"epsilon": epsilon, "training_mode": int(training), "outputs": 1 + 2 * training}
        return _node("BatchNormalization", self.images(x), *vectors, **options)

    def scatter_add(self, params, indices, updates, **_):
        return _node("ScatterND", params, indices[:, None], updates, reduction="add")

    def scatter_update(self, params, indices, updates, **_):
        return _node("ScatterND", params, indices[:, None], updates)

    def sparse_softmax_cross_entropy(self, logits, labels):
        return _node("SoftmaxCrossEntropyLoss", logits, labels, reduction="none")

    def softmax(self, axis, **arrays):
        return _node("Softmax", *arrays.values(), axis=axis)

    def space_to_depth(self, x, block_size, **_):
        return _node("SpaceToDepth", self.images(x), blocksize=block_size)

    def depth_to_space(self, x, block_size, **_):
        return _node("DepthToSpace", self.images(x), blocksize=block_size)

    def nhwc_to_nchw(self, x_or_shape):
        """Its Transpose gives a view, so the copy that the others make is added."""
        view = _node("Transpose", x_or_shape, perm=(0, 3, 1, 2))
        return lambda: [np.ascontiguousarray(view()[0])]

    def add(self, x, y):
        return _node("Add", x, y)

    def less(self, x, y):
        return _node("Less", x, y)

    def concat(self, values, axis):
        return _node("Concat", *values, axis=axis)

    def matmul(self, a, b):
        return _node("MatMul", a, b)

    def relu(self, x):
        return _node("Relu", x)

    def tanh(self, x):
        return _node("Tanh", x)

    def reduce_sum(self, x, axis, **_):
        return _node("ReduceSum", x, np.array(axis, ndmin=1), keepdims=0)
