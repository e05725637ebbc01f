import itertools

import numpy as np
import pytest

import kitlib as kl
from kitlib import shapes


def test_sizes_equal_a_count_of_the_windows():
    for n, k, s, d in itertools.product(range(1, 12), range(1, 5), range(1, 5), range(1, 4)):
        span = (k - 1) * d + 1
        before, after = shapes.same_padding(n, k, s, d)
        assert after - before in (0, 1)
        for padding, total in [("SAME", before + after), ("valid", 0), (2, 4), ((0, 3), 3)]:
            count = len(range(0, n + total - span + 1, s))
            if count:
                assert shapes.output_size(n, k, s, padding, d) == count
            else:
                with pytest.raises(ValueError, match="larger than"):
                    shapes.output_size(n, k, s, padding, d)
        if before + after:  # no more than is needed
            assert len(range(0, n + before + after - span, s)) < len(range(0, n, s))


def test_a_transposed_size_convolves_back():
    for n, k, s, d in itertools.product(range(3, 7), range(1, 5), range(1, 6), range(1, 3)):
        for padding in ("SAME", "VALID", (0, 1), 1):
            size = shapes.transposed_size(n, k, s, padding, d)
            assert shapes.output_size(size, k, s, padding, d) == n
    assert shapes.transposed_size(2, 4, 5) == 10


def test_receptive_field_is_the_span_of_the_gradient():
    layers = [(3, 2, 1), (2, 1, 3), (4, 3, 2)]
    cells = {0}
    for k, s, d in reversed(layers):
        cells = {cell * s + tap * d for cell in cells for tap in range(k)}
    assert shapes.receptive_field(*zip(*layers, strict=True)) == max(cells) + 1
    with pytest.raises(ValueError, match="one entry per layer"):
        shapes.receptive_field([3, 3], [1])


def test_unknown_sizes_stay_unknown_but_attributes_are_checked():
    assert shapes.output_size(None, 3) is None
    assert shapes.transposed_size(None, 3, 2, "SAME") is None
    assert shapes.same_padding(None, 4) == (1, 2)
    with pytest.raises(ValueError, match="stride"):
        shapes.output_size(None, 3, 0)


def test_broadcast_agrees_with_numpy():
    every = [s for rank in range(4) for s in itertools.product((0, 1, 2), repeat=rank)]
    for a, b in itertools.product(every, repeat=2):
        try:
            expected = np.broadcast_shapes(a, b)
        except ValueError:
            with pytest.raises(ValueError, match="Incompatible shapes"):
                kl.shapes.broadcast(a, b)
        else:
            assert kl.shapes.broadcast(a, b) == expected
