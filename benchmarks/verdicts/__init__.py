"""Right and wrong NumPy kernels, for measuring the validator's verdicts.

They were written without sight of how the validator makes its cases. The labels are
model-labelled: a language model wrote each kernel with its findings and causes.
`tests/validate/test_benchmark_labels.py` shows that each wrong kernel differs from the op on its
witness, and that each right one agrees on a sample. The findings and causes are judgement alone.
"""

from . import conv, elementwise, indexed, linear, losses, norm, pool, resize
from .kernels import KERNELS, Kernel

__all__ = [
    "KERNELS", "Kernel",
    "conv", "elementwise", "indexed", "linear", "losses", "norm", "pool", "resize",
]  # fmt: skip
