"""No op loops in Python over its data, and none needs more than linear memory. Nothing is timed."""

import sys
import tracemalloc

import numpy as np
import pytest

from kitlib.graph.arguments import bind
from kitlib.graph.op import each, find_op, no_gradient
from kitlib.ops.resize_taps import taps
from kitlib.ops.segments import combine_by_index
from tests.ops.calls import IDS, calls

SMALL = {"batch": 2, "rows": 10, "columns": 10, "channels": 4}


def cost(work):
    """The lines of Python that some work runs, and its peak of memory in bytes."""
    lines, previous = 0, sys.gettrace()

    def count(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return count

    taps.cache_clear()
    tracemalloc.start()
    sys.settrace(count)
    try:
        work()
        return lines, tracemalloc.get_traced_memory()[1]
    finally:
        sys.settrace(previous)
        tracemalloc.stop()


def both_passes(name, args):
    record = find_op(name)

    def work():
        outputs = each(record.function(*args))
        if record.backward not in (None, no_gradient) and outputs[0].dtype.kind in "fc":
            with np.errstate(all="ignore"):
                record.run_backward(outputs, bind(record, *args))

    return work


def assert_scales(small, large, name):
    small(), large()  # a first call fills caches
    (lines, peak), (more_lines, higher_peak) = cost(small), cost(large)
    # Combining equal indices takes a round of a few lines for each doubling of their number.
    assert more_lines <= lines * 1.1 + 120, name
    assert higher_peak <= peak * 12, name


@pytest.mark.parametrize(
    ("grown", "spread"), [("batch", True), ("rows", False), ("columns", True), ("batch", False)]
)
def test_ten_times_the_size(grown, spread):
    small, large = (
        calls(**SMALL, spread=spread),
        calls(**SMALL | {grown: 10 * SMALL[grown]}, spread=spread),
    )
    for name, (_, few), (_, many) in zip(IDS, small, large, strict=True):
        assert_scales(both_passes(name, few), both_passes(name, many), name)


@pytest.mark.parametrize(
    "wasteful",
    [lambda x: [row.sum() for row in x], lambda x: x[:, None] + x],
    ids=["a loop over rows", "quadratic memory"],
)
def test_the_measure_catches(wasteful):
    small, large = np.ones(100), np.ones(1000)
    with pytest.raises(AssertionError):
        assert_scales(lambda: wasteful(small), lambda: wasteful(large), "wasteful")


@pytest.mark.parametrize("distinct", [1, 7, 5000])
def test_each_row_is_combined_once(distinct):
    """So the arithmetic behind the scatters, unpooling and the sparse product is linear too."""
    combined = []

    def add(earlier, later):
        combined.append(len(later))
        return earlier + later

    _, sums = combine_by_index(np.arange(5000) % distinct, np.ones(5000), add)
    assert sums.sum() == 5000
    assert sum(combined) == 5000 - distinct
    assert len(combined) <= 13
