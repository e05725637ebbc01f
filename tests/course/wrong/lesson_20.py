import numpy as np

from kitlib.course.exercises.lesson_20 import translate_with_bugs

FIXES = {
    "conv2d": {
        "filters": lambda layer: np.moveaxis(layer["weight"], (0, 1), (3, 2)),
        "padding": lambda layer: layer["weight"].shape[-1] // 2,
    },
    "batch_norm": {"epsilon": lambda layer: 1e-5},
    "max_pool2d": {"padding": lambda layer: 1},
}


def leaving(kind, **changes):
    """The repaired port with one error left in one kind of layer."""

    def port(this, layer):
        fixes = {name: fix(layer) for name, fix in FIXES[this].items()}
        left = {name: change(layer) for name, change in changes.items() if this == kind}
        return translate_with_bugs(this, layer) | fixes | left

    return port


def reverses_every_axis(weight, channels, rows, columns):
    return weight.reshape(-1, channels, rows, columns).T.reshape(rows * columns * channels, -1)


WRONG = {
    "port/repair": [
        (leaving("conv2d", filters=lambda layer: layer["weight"].T), "kernel-transposed"),
        (leaving("conv2d", padding=lambda layer: "SAME"), "same-symmetric"),
        (leaving("max_pool2d", padding=lambda layer: "SAME"), "The max pooling still differs"),
        (leaving("batch_norm", epsilon=lambda layer: 1e-3), "epsilon-ignored"),
        (leaving("conv2d", padding=lambda layer: 1), "7×7 convolution with stride 2"),
    ],
    "port/same-agrees": [([8, 10], "even size"), ((7, 8, 9, 10), "windows' places")],
    "port/flatten": [
        (lambda weight, channels, rows, columns: weight.T, "still in NCHW's order"),
        (reverses_every_axis, "columns come before the rows"),
    ],
}
