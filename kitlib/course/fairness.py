"""Hold an answer to its task, and not to all that the validator asks of a real kernel."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from kitlib.course.compare import as_numbers, same
from kitlib.course.guard import Guard
from kitlib.course.wording import other_dtype, told
from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import is_inexact
from kitlib.graph.parameters import Arguments
from kitlib.graph.rules import Spec
from kitlib.validate import options
from kitlib.validate.signatures import match
from kitlib.validate.subjects import Subject

STRICT = ("empty", "scalar", "nan", "bad index", "dtype", "memory")


def is_ordinary(subject: Subject, arguments: Arguments, strict: Collection[str]) -> bool:
    """Whether a call is one that a learner would expect, or that the task has warned of."""
    arrays = list(subject.arrays(arguments).values())
    if "scalar" not in strict and not all(x.ndim for x in arrays):
        return False

    def plain(arrays: list[Array]) -> bool:
        finite = "nan" in strict or all(np.isfinite(x).all() for x in arrays)
        return finite and ("empty" in strict or all(x.size for x in arrays))

    try:
        return plain(arrays) and plain(subject.run(arguments))
    except (ValueError, ZeroDivisionError):
        return "bad index" in strict


class Lenient:
    """Stands in for an answer: gives it plain copies, and puts its result in the op's dtypes."""

    def __init__(
        self,
        answer: Guard,
        subject: Subject,
        only: Mapping[str, Sequence[Any]] | None,
        strict: Collection[str],
    ) -> None:
        self.answer, self.subject, self.strict = answer, subject, strict
        self.__name__, self.__signature__ = answer.__name__, answer.__signature__
        narrowed = options.narrowed(subject, only)
        self.fixed = {name: values[0] for name, values in narrowed.items()}
        self.signature = match(answer, subject, narrowed)
        self.remarks: dict[str, str] = {}  # on what was forgiven, one for each kind
        self.fault = ""  # one that the validator lets pass
        self._wider: dict[np.dtype, np.dtype] = {}
        self.coarser: np.dtype | None = None  # a dtype that it gave, with fewer digits than asked

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self.signature.positional, args, strict=True)) | kwargs
        arguments = self.subject.bind(self.fixed | given)
        copies = given if "memory" in self.strict else {n: self._copy(x) for n, x in given.items()}
        try:
            result = self.signature.call(self.answer, copies)
        except Exception as error:
            if "bad index" in self.strict and not isinstance(error, ValueError):
                self._check_refusal(arguments, error)
            raise
        for name, x in given.items():
            if isinstance(x, np.ndarray) and not same(copies[name], x, 0):
                self.remarks["memory"] = f"It changes `{name}`, which its caller may still need."
        return self._as_arrays(result, list(self.subject.outputs(arguments).values()))

    def in_fewer_digits(self, dtypes: Sequence[np.dtype]) -> list[np.dtype]:
        """Dtypes as coarse as its result, to judge it in. It still gets its inputs in `dtypes`."""
        real = np.dtype(ml_dtypes.finfo(self.coarser).dtype)
        floats = [dtype for dtype in dtypes if is_inexact(np.empty(0, dtype))]
        self._wider = {np.dtype("complex64") if d.kind == "c" else real: d for d in floats}
        return list(self._wider)

    def _copy(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.astype(self._wider.get(value.dtype, value.dtype), order="C")
        return list(map(self._copy, value)) if isinstance(value, list) else value

    def _check_refusal(self, arguments: Arguments, error: Exception) -> None:
        try:
            self.subject.run(arguments)
        except ValueError:
            self.fault = f"For a bad index it raises {told(error)}\nTry raising `ValueError` first."

    def _as_arrays(self, value: Any, waiting: list[Spec]) -> Any:
        """Each array in a result, or list that stands for one, takes the next of `waiting`."""
        if value is None or not waiting:
            return value
        numbers, shape = as_numbers(value), waiting[0].shape
        found = None if numbers is None else numbers.shape
        wrapped = found is None or found == (1,) * (len(found) - len(shape)) + shape
        several = found != shape and (len(waiting) > 1 or wrapped)
        if isinstance(value, list | tuple) and several:
            return [self._as_arrays(part, waiting) for part in value]
        wanted, dtype = waiting.pop(0).dtype, getattr(value, "dtype", None)
        if numbers is None or (dtype is not None and dtype == wanted):
            return value
        if "dtype" in self.strict:
            return numbers if dtype is None else value
        cast = (numbers if wanted.kind == "c" else numbers.real).astype(wanted)
        only_rounded = is_inexact(cast) and (wanted.kind == "c" or not numbers.imag.any())
        if not only_rounded and (cast != numbers).any():
            return numbers
        if isinstance(dtype, np.dtype):
            self.remarks.setdefault("dtype", other_dtype(dtype, wanted))
            if is_inexact(cast) and is_inexact(value) and _gap(dtype) > _gap(wanted):
                self.coarser = dtype
        return cast


def _gap(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)
