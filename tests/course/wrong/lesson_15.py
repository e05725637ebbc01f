import numpy as np

import kitlib as kl


def too_late(log_scale):
    scale = kl.exp(log_scale)
    with kl.graph_mode():
        x = kl.placeholder("float32", (None,))
        return x, x * scale


def no_exp(log_scale):
    x = kl.placeholder("float32", (None,))
    return x, x * log_scale


def forwards(upstream, x):
    return np.cumsum(upstream)


WRONG = {
    "graph/static-shape": [((None, 16, 12, None), "rounds up"), ((1, 16, 13, None), "entry 1")],
    "graph/reads": [((18, 9), "start of that run"), ([0, 0], "never runs")],
    "graph/frozen": [(too_late, "when the graph was built"), (no_exp, "is not `x` times")],
    "graph/py-func": [
        (lambda x: kl.py_func(np.cumsum, [x], x.dtype, x.shape, forwards), "Which outputs"),
        (lambda x: kl.py_func(np.cumsum, [x], x.dtype), "static shape"),
        (lambda x: kl.py_func(np.cumsum, [x], "float64", x.shape), "declared as float64"),
        (lambda x: kl.py_func(np.cumsum, [x], x.dtype, x.shape), "NotImplementedError"),
    ],
}
