"""Validating a kernel."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

import kitlib as kl
from kitlib.course.exercises import PLAIN_OPS
from kitlib.course.kinds import Backward, Judged, Predict
from kitlib.devices.arrays import Array
from kitlib.validate import options
from kitlib.validate.report import Report

Kernel = Callable[..., Any]


def predicted_bound() -> int:
    terms = np.array([3, -4, 2, 1]) * [2, 2, 1, 1]
    return round(2 * abs(terms.sum()) + 4 * len(terms) ** 0.5 * abs(terms).sum())


def check_pointwise(kernel: Kernel) -> Report:
    return kl.check(
        kernel,
        "conv2d",
        dtypes=["float32", "float16"],
        only={"data_format": ["NCHW"]},
        where=lambda filters: filters.shape[:2] == (1, 1),
    )


def judge_options(check: Kernel, rng: np.random.Generator) -> str | None:
    unsupported, dtypes, steps = set(), set(), set()

    def kernel(x: Array, filters: Array, strides: Any, data_format: str) -> Array:
        if data_format != "NCHW":
            unsupported.add("NHWC")
        if filters.shape[:2] != (1, 1):
            unsupported.add("filters that are not 1×1")
        dtypes.add(x.dtype.name)
        steps.add(strides)
        return kl.conv2d(x, filters, strides, data_format=data_format)

    # Small cases show what was asked for, and a full check could outlast the time for marking.
    with mock.patch.object(options, "is_full", return_value=False):
        report = check(kernel)
    if not isinstance(report, Report):
        return "Return the report that `kl.check` gives."
    if unsupported:
        return f"The kernel was given {' and '.join(sorted(unsupported))}, which it cannot take."
    if missing := {"float32", "float16"} - dtypes:
        return f"The kernel was never tried in {' or '.join(sorted(missing))}."
    if extra := dtypes - {"float32", "float16"}:
        return f"The kernel was given {' and '.join(sorted(extra))}, which it does not claim."
    if len(steps) < 3:
        return "It claims every stride, so leave the strides free."
    return None if report else f"A sound kernel did not pass. {report.summary}"


def loosened(name: str, keywords: dict[str, Any]) -> str | None:
    if name == "check" and keywords.get("accuracy", 1) > 1:
        return "A raised `accuracy` would let a wrong kernel pass.\nTry it with the usual bound."
    return None


def tiled_backward(upstream: Array, a: Array, b: Array) -> tuple[Array, Array]:
    da, db = np.zeros_like(a), np.zeros_like(b)
    for start in range(0, len(a), 32):
        rows = slice(start, start + 32)
        da[rows] = upstream[rows] @ b.T
        db += a[rows].T @ upstream[rows]
    return da, db


def tiled_backward_with_bug(upstream: Array, a: Array, b: Array) -> tuple[Array, Array]:
    da, db = np.zeros_like(a), np.zeros_like(b)
    for start in range(0, len(a), 32):
        rows = slice(start, start + 32)
        da[rows] = upstream[rows] @ b.T
        db[:] = a[rows].T @ upstream[rows]
    return da, db


def is_sound(pool: Kernel) -> bool:
    values = np.random.default_rng(0).standard_normal((3, 7, 10, 2), np.float32)
    inputs = [values, -abs(values)]
    return all(np.array_equal(pool(x), kl.max_pool2d(x, 2, 2)) for x in inputs)


def _pool(x: Array, padding: str = "VALID") -> Array:
    return kl.max_pool2d(x, 2, 2, padding)


FAULTY_POOLS: dict[str, Kernel] = {
    "takes the average": lambda x: kl.avg_pool2d(x, 2, 2),
    "starts its maximum at 0": lambda x: np.maximum(_pool(x), 0),
    "keeps a last partial window": lambda x: _pool(x, "SAME"),
    "reads the first picture for the whole batch": lambda x: _pool(x[:1]).repeat(len(x), 0),
    "reads the first channel for them all": lambda x: _pool(x[..., :1]).repeat(x.shape[3], 3),
    "takes the picture to be square": lambda x: _pool(
        x[:, : min(x.shape[1:3]), : min(x.shape[1:3])]
    ),
    "rounds to float16": lambda x: _pool(x).astype(np.float16).astype(x.dtype),
}


def judge_test(test: Kernel, rng: np.random.Generator) -> str | None:
    if not test(lambda x: _pool(x)):
        return "It rejects a sound kernel."
    for fault, pool in FAULTY_POOLS.items():
        try:
            if test(lambda x, pool=pool: pool(x)):
                return f"It accepts a kernel that {fault}."
        except (AssertionError, ValueError):
            return f"It raises on a kernel that {fault}. Return `False`, for a wrong shape too."
    return None


EXERCISES = [
    Predict(
        "validate/bound",
        "Work out a bound",
        predicted_bound,
        traps=[
            (10, "S adds up the magnitudes of the terms, so nothing cancels in it."),
            (274, "The errors partly cancel, so the formula has √K, and not K."),
            (136, "Add the part for rounding the result itself."),
        ],
        hints=[
            "The terms are the four products: 6, −8, 2 and 1.",
            "Find their sum, the sum of their magnitudes, and K. Here both roundoffs are `u`.",
        ],
        explanation="2 × 1 + 4 × √4 × 17. Nearly all of it comes from the terms that cancelled.",
    ),
    Judged(
        "validate/options",
        "Ask for the right check",
        check_pointwise,
        allow=["validate"],
        refuse=loosened,
        judge=judge_options,
        hints=[
            "The layout is an attribute, so it goes in `only`. The filters' size needs `where`.",
            "Only float32 is tried, unless you give `dtypes`.",
        ],
    ),
    Backward(
        "validate/unnamed",
        "Find a fault with no name",
        tiled_backward,
        op="matmul",
        bug=tiled_backward_with_bug,
        where=lambda a, b: a.ndim == b.ndim == 2,
        allow=PLAIN_OPS,
        hints=[
            "Which gradient is wrong, and how many rows does it take?",
            "Each tile has rows of `da` to itself. But every tile has a share in all of `db`.",
        ],
        explanation="Any test that fits in one tile passes, so always go just past a tile's edge.",
    ),
    Judged(
        "validate/own-test",
        "Be the validator",
        is_sound,
        allow=["ops", "assert_all_close"],
        judge=judge_test,
        hints=[
            "Use random values, several pictures and channels, and sides that are odd and unequal.",
            "Some windows must be wholly negative.",
            "A maximum rounds nothing, so compare with `np.array_equal`, which checks shapes too.",
        ],
        explanation="Each thing that is regular about a test's input hides some fault.",
    ),
]
