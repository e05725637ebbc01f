import numpy as np

WRONG = {
    "layout/restack": [((2, 15, 7), "concatenate"), ((2, 3, 7, 5), "keep their order")],
    "layout/bias": [
        (lambda x, bias: x + bias.reshape(-1, 1), "the values in [brackets]"),
        (lambda x, bias: x.transpose(0, 2, 3, 1) + bias, "the values in [brackets]"),
    ],
    "layout/memory-strides": [
        (lambda shape: np.empty(shape, np.uint8, order="F").strides, "Fortran"),
        (lambda shape: [np.prod(shape[i:]) for i in range(len(shape))], "not over its own"),
    ],
    "layout/contact-sheet": [
        (lambda x: x.reshape(x.shape[2], -1, x.shape[1]), "moves nothing"),
        (lambda x: x.transpose(2, 3, 0, 1).reshape(x.shape[2], -1, x.shape[1]), "woven"),
    ],
}
