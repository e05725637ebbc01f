import numpy as np

import kitlib as kl


def doubled(x, features):
    shape = np.multiply(features.shape, (1, 2, 2, 1)).tolist()
    return kl.max_unpool2d(features, kl.max_pool_with_argmax(x, 2, 2, "SAME")[1], shape)


def unpools_the_maxima(x, features):
    return kl.max_unpool2d(*kl.max_pool_with_argmax(x, 2, 2, "SAME"), x.shape)


def counts_once(predicted, labels, classes):
    counts = np.zeros((classes, classes), np.int64)
    counts[labels, predicted] += 1
    return counts


def transposed(predicted, labels, classes):
    pairs = (predicted * classes + labels).ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


WRONG = {
    "segnet/weights": [(3 * 3 * 12 * 24, "filters alone"), (2592 + 4 * 24, "no gradient")],
    "segnet/odd-sizes": [(doubled, "odd size"), (unpools_the_maxima, "values in [brackets]")],
    "segnet/confusion": [(counts_once, "repeated pair once"), (transposed, "Rows are the labels")],
}
