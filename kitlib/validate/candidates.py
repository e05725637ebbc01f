"""Run a user's function on a case, and watch what it does."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kitlib.devices.arrays import Array, array_module, current, move
from kitlib.draw import largest
from kitlib.graph.dtypes import in_double
from kitlib.graph.parameters import Arguments
from kitlib.validate.cases import Case
from kitlib.validate.comparing import Unfit, differs, expect
from kitlib.validate.explaining import forgive_harmless
from kitlib.validate.results import to_host
from kitlib.validate.signatures import Signature
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial


@contextmanager
def quietly() -> Iterator[None]:
    """No warnings: NaN, overflow and empty arrays are fed in on purpose."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def _aligned_copy(x: Array) -> Array:
    """Some libraries sum in an order that depends on the address, which would look like a race."""
    buffer = np.empty(x.nbytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    copy = buffer[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def needs_gaps(x: Array, how: int) -> bool:
    """With fewer than two axes longer than 1, reversing them leaves an array contiguous."""
    return how % 2 == 0 or sum(n > 1 for n in x.shape) < 2


def _strided(x: Array, how: int) -> Array:
    """The same values with their axes reversed in memory and, half of the time, gaps between."""
    if not needs_gaps(x, how):
        return x.T.copy().T
    xp = array_module(x)
    return xp.stack([x.T, xp.zeros_like(x.T)], -1).copy()[..., 0].T if x.ndim else x


def _same_bits(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.tobytes() == b.tobytes()


@dataclass
class Candidate:
    function: Callable[..., Any]
    subject: Subject
    signature: Signature
    device: str
    convert: Callable[[Array], Any] | None
    accuracy: float
    watch: Callable[[Case], None]  # told of each case before it runs

    def prepare(self, case: Case) -> Arguments:
        """Copies of the case's arrays, on the device."""

        def copy(name: str, x: Array) -> Array:
            x = move(_aligned_copy(x), self.device)
            return _strided(x, case.stride_style) if case.theme == "strided" else x

        with current(self.device):
            return self.subject.map(copy, case.arguments)

    def converted(self, arguments: Arguments) -> Arguments:
        convert = self.convert
        return self.subject.map(lambda _, x: convert(x), arguments) if convert else arguments

    def call(self, arguments: Arguments) -> Any:
        with current(self.device):
            return self.signature.call(self.function, arguments)

    def attempt(self, case: Case, twice: bool = False) -> Trial:
        """Raises Unfit if the op refuses the case, and NotImplementedError to skip it."""
        try:
            trial = Trial(case, expect(self.subject, case, self.accuracy))
        except Unfit:
            if case.theme != "bad index":
                raise
            trial = Trial(case, None)
        self._run(trial)
        if case.theme == "strided" and (trial.wrong or trial.error):
            trial = self._against_contiguous(trial)
        if twice and not self._repeats(trial):
            trial.faults["not-reproducible"] = "The same call, made twice, gave different results."
        return trial

    def _run(self, trial: Trial) -> Trial:
        case, before = trial.case, self.subject.arrays(trial.case.arguments)
        trial.size = sum(x.size for x in before.values())
        self.watch(case)
        given = self.prepare(case)
        try:
            given = self.converted(given)
            held = self.subject.arrays(given)  # taken now: the candidate may change a list
            result = self.call(given)
        except (KeyboardInterrupt, NotImplementedError):
            raise
        except BaseException as error:  # sys.exit() too
            if trial.expected is not None:
                trial.error = error
                trial.faults["raised"] = f"It raised {describe_error(error)}"
            return trial
        trial.judge(self.subject, result)
        forgive_harmless(self.subject, trial)
        for name, x in held.items():
            with suppress(Exception):  # what `convert` made may be unreadable
                after = to_host(x)
                if after.dtype == before[name].dtype and not _same_bits(after, before[name]):
                    trial.faults["input-mutated"] = f"It changed its input {name}."
                    trial.mutated = name
        return trial

    def _repeats(self, trial: Trial) -> bool:
        first = trial.strided_got or trial.got
        again = self._run(Trial(trial.case, trial.expected)).got if first else None
        return not first or (again is not None and all(map(_same_bits, first, again)))

    def _against_contiguous(self, strided: Trial) -> Trial:
        """Blame the strides if the result on contiguous copies differs by more than rounding."""
        plain = self._run(Trial(replace(strided.case, theme="random"), strided.expected))
        if plain.got is None or not self._repeats(plain) or not self._repeats(strided):
            return strided
        if strided.got is not None and not any(map(_far_apart, plain.got, strided.got)):
            return strided
        what = strided.faults.get("raised", "It gave another result.")
        plain.faults["assumes-contiguous"] = f"These arrays are not contiguous. {what}"
        return replace(plain, case=strided.case, strided_got=strided.got, error=strided.error)


def _far_apart(a: Array, b: Array) -> bool:
    bound = largest(in_double(a)) / 20
    return a.shape != b.shape or bool(differs(b, a, a, bound).any())


def describe_error(error: BaseException) -> str:
    try:
        text = " ".join(str(error).split())
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text[:300]}" if text else f"{type(error).__name__}."
