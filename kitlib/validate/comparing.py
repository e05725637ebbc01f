"""The right answer to a case, and how far from it rounding may take a correct implementation.

    |got − exact| ≤ accuracy · (2·u·|exact| + 4·√K·u_acc·S) + the smallest normal number

u and u_acc are the unit roundoffs of the output and of its accumulator. K terms are summed, and
their magnitudes add up to S. `exact` is computed in float64 from the same, already rounded, inputs.
With accuracy > 1, S is at least its mean: Winograd and the FFT spread errors from cell to cell.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import accumulator, in_double, is_inexact
from kitlib.validate.cases import Case
from kitlib.validate.subjects import Subject, Terms


class Unfit(ValueError):
    """The op refuses a case for its values."""


class Expected(NamedTuple):
    name: str
    value: Array  # rounded to the dtype that the op gives
    exact: Array
    bound: Array
    terms: Terms | None
    spread: float = 0  # the most that the bound allows beyond 2·u·|exact|


def float_info(dtype: np.dtype) -> Any:
    if dtype.name != "bfloat16":
        return np.finfo(dtype)
    import ml_dtypes  # slow to load

    return ml_dtypes.finfo(dtype)


@functools.cache
def roundoff(dtype: np.dtype) -> float:
    return float(float_info(dtype).eps) / 2


@functools.cache
def smallest_normal(dtype: np.dtype) -> float:
    return float(float_info(dtype).tiny)


def finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def expect(subject: Subject, case: Case, accuracy: float = 1) -> list[Expected]:
    specs, rule = subject.outputs(case.arguments), subject.family.terms
    arguments = subject.map_floats(in_double, case.arguments) if rule else case.arguments
    try:
        outputs = subject.run(arguments)
    except (ValueError, ZeroDivisionError) as error:
        raise Unfit(str(error)) from None
    inexact = rule and any(map(is_inexact, outputs))
    all_terms = rule(subject, arguments, outputs) if rule and inexact else [None] * len(outputs)
    # Rounding errors of equal terms do not cancel, so they grow as K.
    floats = filter(is_inexact, subject.arrays(arguments).values())
    constant = any(x.size > 8 and (x == x.flat[0]).all() for x in floats)
    probe = subject.family.products and case.theme == "integers" and accuracy == 1

    found = []
    for (name, spec), exact, terms in zip(specs.items(), outputs, all_terms, strict=True):
        value = exact.astype(spec.dtype)
        if terms is None or not is_inexact(value):
            found.append(Expected(name, value, value, 0, None))
            continue
        u, size = roundoff(spec.dtype), finite(terms.size)
        if accuracy > 1 and size.size:
            size = np.maximum(size, size.mean())
        u_acc = u if terms.stepwise else roundoff(accumulator(spec.dtype))
        growth = np.maximum(terms.count, 1) ** (1 if constant else 0.5)
        spread = accuracy * (4 * growth * u_acc * size + terms.slack) + smallest_normal(spec.dtype)
        bound = accuracy * 2 * u * finite(abs(exact)) + spread
        if probe:  # sums of small integers are exact, so nothing is rounded but the result
            exact, bound = in_double(value), u_acc * size / 1024
        found.append(Expected(name, value, exact, bound, terms, np.max(spread, initial=0)))
    return found


def bound_for(got: Array, expected: Expected) -> Array:
    """The bound, widened if `got` has too coarse a dtype to meet it: that is a fault of its own."""
    if got.dtype == expected.value.dtype or not (is_inexact(got) and is_inexact(expected.value)):
        return expected.bound
    if (u := roundoff(got.dtype)) < (own := roundoff(expected.value.dtype)):
        return expected.bound + own * finite(abs(in_double(expected.exact)))
    return expected.bound * u / own + 2 * u * finite(abs(in_double(expected.exact)))


def differs(got: Array, value: Array, exact: Array, bound: Array) -> Array:
    """Which elements are wrong. NaN matches NaN, and an infinite bound lets anything pass."""
    if not is_inexact(value):
        return np.asarray(got != value)
    got, value = in_double(got), in_double(value)
    same = (got == value) | (np.isnan(got) & np.isnan(value))
    return np.asarray(~(same | (abs(got - in_double(exact)) <= bound) | (bound == np.inf)))


def wrong_cells(got: Array, expected: Expected) -> Array:
    return differs(got, expected.value, expected.exact, bound_for(got, expected))
