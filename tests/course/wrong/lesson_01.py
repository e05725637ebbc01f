import numpy as np

import kitlib as kl

WRONG = {
    "setup/slide": [([0, -5, 3], "signs are reversed"), ((0, 5), "a sequence of 3")],
    "setup/edges": [
        (lambda x: kl.conv2d(x, np.float32([-1, 1]).reshape(1, 2, 1, 1)), "left with right"),
        (lambda x: kl.conv2d(x, np.float64([-1, 1]).reshape(2, 1, 1, 1)), "float64"),
    ],
}
