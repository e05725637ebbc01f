import numpy as np

import kitlib as kl


def unshuffled(x, block_size):
    greys = np.split(x, x.shape[3], axis=3)
    return np.concatenate([kl.space_to_depth(grey, block_size) for grey in greys], axis=3)


def shuffled(upstream, x, block_size):
    colours = np.split(upstream, x.shape[3], axis=3)
    return np.concatenate([kl.depth_to_space(colour, block_size) for colour in colours], axis=3)


def the_other_way(filters, block):
    return filters[..., np.arange(filters.shape[3]).reshape(block**2, -1).T.ravel()]


WRONG = {
    "depth/place": [((1, 0, 14), "PyTorch's order"), ((1, 2, 11), "entry 2")],
    "depth/forward": [
        (unshuffled, "depth-order-crd"),
        (lambda x, b: x.reshape(kl.space_to_depth(x, b).shape), "layout-reshaped"),
    ],
    "depth/backward": [
        (shuffled, "depth-order-crd"),
        (lambda upstream, x, block_size: upstream.reshape(x.shape), "layout-reshaped"),
    ],
    "depth/port-filters": [
        (lambda filters, block: filters, "still in PyTorch's order"),
        (the_other_way, "from kitlib to PyTorch"),
    ],
}
