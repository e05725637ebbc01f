"""Small calls of any op, made by the validator's generators."""

import random

import numpy as np

from kitlib.graph.dtypes import as_dtype
from kitlib.validate.cases import make_case
from kitlib.validate.comparing import expect
from kitlib.validate.draws import Draw


def drawn_case(subject, dtype, theme="random", seed=0, only=None, most_values=400):
    """A case that the op takes, or None if it takes none of this dtype and theme."""
    rng, only = random.Random(f"{subject.name} {dtype} {theme} {seed}"), only or {}

    def choose(name, options, kind):
        return rng.choice(only.get(name, options if kind == "pick" else options[:4]))

    refusals = 0
    for _ in range(200):
        try:
            draw = Draw(as_dtype(dtype), theme, rng.getrandbits(32), choose, only)
            case = make_case(subject, draw, only)
            if sum(x.size for x in subject.arrays(case.arguments).values()) <= most_values:
                with np.errstate(all="ignore"):
                    expect(subject, case)
                return case
        except TypeError:  # some ops take a dtype with some attributes only
            if (refusals := refusals + 1) > 12:
                break
        except ValueError:
            pass
    return None
