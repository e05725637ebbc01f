import kitlib as kl
from kitlib.course.exercises.lesson_05 import stamp_all_with_bug


def unflipped(x, filters):
    return kl.conv2d_transpose(x, filters[::-1, ::-1], strides=2)


def channels_not_swapped(x, filters):
    return kl.conv2d_transpose(x, filters.swapaxes(2, 3), strides=2)


WRONG = {
    "transposed/stamp": [([2, 6, 1, 3, 5], "they add"), ([2, 6, 10, 3, 5], "entry 3")],
    "transposed/shape": [((1, 11, 17, 2), "padding crops"), ((1, 7, 13, 8), "out, in")],
    "transposed/overlap": [
        (lambda x, w, strides: stamp_all_with_bug(x, w, strides), "overlap-overwritten"),
        (lambda x, w, strides: kl.conv2d_transpose(x, w[::-1, ::-1], strides), "kernel-flipped"),
    ],
    "transposed/by-convolving": [
        (unflipped, "upside down"),
        (channels_not_swapped, "the values in [brackets]"),
    ],
}
