import numpy as np

WRONG = {
    "elementwise/negative": [
        ((-2, -3, -5), "C's answers"),
        ([-3, 1, -5], "even neighbour"),
        ([-3, -1, -4], "entry 2"),
    ],
    "elementwise/wrap": [
        (lambda a, b: np.abs(a - b).astype(np.int64), "still done in `uint8`"),
        (lambda a, b: np.abs(a.astype(np.int8) - b.astype(np.int8)), "stops at 127"),
    ],
    "elementwise/all-pairs": [
        (lambda a, b: ((a - b[:, None]) ** 2).sum(-1), "The rows belong to `a`"),
        (lambda a, b: np.linalg.norm(a[:, None] - b, axis=2), "Leave them squared"),
        (lambda a, b: ((a - b) ** 2).sum(-1), "could not be broadcast"),
    ],
    "elementwise/select": [
        (lambda condition, x, y: np.where(condition, x, y), "condition"),
        (lambda condition, x, y: np.where(condition[:, None], x, y), "IndexError"),
    ],
}
