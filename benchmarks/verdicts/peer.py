"""The usual test of a kernel: five small random calls, and `torch.testing.assert_close`.

The calls come from the validator's own plain cases, so they vary every attribute that the kernel
takes. The answer is the op's in float64, rounded to the kernel's dtype.
"""

import numpy as np

from kitlib.graph.op import each
from kitlib.validate.candidates import quietly
from kitlib.validate.checks import Check
from kitlib.validate.comparing import Unfit, expect
from kitlib.validate.families import find_subject
from kitlib.validate.plan import Slot
from kitlib.validate.sampling import Outcome, Sampler

CALLS = 5


def _tensor(x):
    import torch

    x = np.asarray(x)
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.astype("float32")).bfloat16()
    return torch.from_numpy(x.astype(x.dtype.newbyteorder("=")))


def passes(kernel, seed):
    import torch

    subject = find_subject(kernel.op, kernel.gradient)
    check, failures = Check(kernel.fresh(), subject, **kernel.options), []

    def take(case):
        if not check.allows(case.arguments):
            return Outcome.FILTERED
        try:
            expected = expect(subject, case)
            given = subject.map(lambda _, x: x.copy(), case.arguments)
            if check.candidate.signature.takes_out:
                outs = tuple(np.empty_like(e.value) for e in expected)
                given["out"] = outs if len(outs) > 1 else outs[0]
            for got, wanted in zip(each(check.candidate.call(given)), expected, strict=False):
                torch.testing.assert_close(_tensor(got), _tensor(wanted.value))
        except (Unfit, NotImplementedError):
            return Outcome.SKIPPED
        except Exception as error:
            failures.append(error)
        return Outcome.TAKEN

    with quietly():
        for dtype in check.dtypes:
            sampler = Sampler(subject, dtype, check.only, seed)
            for _ in range(CALLS):
                sampler.fill(Slot("random"), take)
    return not failures
