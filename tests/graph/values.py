import kitlib as kl
from kitlib.devices.nests import map_nest


def value_of(fetches, feed=None):
    """Tensors' values as NumPy arrays, in either mode and on any device."""
    return map_nest(lambda x: x if x is None else kl.to_numpy(x), kl.evaluate(fetches, feed))
