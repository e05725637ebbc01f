"""Edits of any op's arguments. One that reproduces the candidate on every case is a finding."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import HALF, as_dtype, is_inexact
from kitlib.graph.parameters import Arguments, canonical
from kitlib.validate.cropping import LARGE
from kitlib.validate.findings.words import axis_names
from kitlib.validate.imitating import read
from kitlib.validate.mistakes import Form, instead
from kitlib.validate.report import Finding
from kitlib.validate.subjects import Subject
from kitlib.validate.trials import Trial

Edits: TypeAlias = Iterator[tuple[Finding, Form]]

PARTS = {2: ("first", "second"), 4: ("top", "bottom", "left", "right")}
COPIES = [(0, 0), (1, 1), (0, 0, 2, 2), (1, 1, 3, 3), (0, 1, 0, 1), (2, 3, 2, 3), (0, 0, 1, 1)]
COPIES += [(0, 0, 0, 0), (2, 2, 0, 0), (2, 2, 2, 2)]
NUMBERS: dict[str, Callable[..., Any]] = {
    "negated": lambda v: -v,
    "one too large": lambda v: v + 1,
    "one too small": lambda v: v - 1,
    "doubled": lambda v: 2 * v,
    "squared": lambda v: v * v,
}
FRACTIONS: dict[str, Callable[..., Any]] = {
    "halved": lambda v: v / 2,
    "replaced by its square root": lambda v: v**0.5,
    "replaced by 1 minus itself": lambda v: 1 - v,
}
VALUES: dict[str, Callable[[Array], Array]] = {
    "has no effect: the result is that for zeros": lambda x: np.broadcast_to(
        x.dtype.type(0), x.shape
    ),
    "has no effect: the result is that for ones": lambda x: np.broadcast_to(
        x.dtype.type(1), x.shape
    ),
    "is negated": lambda x: -x,
    "loses its sign": abs,
    "is squared": lambda x: x * x,
    "is replaced by its square root": np.sqrt,
    "is replaced by its reciprocal": lambda x: 1 / x,
    "is doubled": lambda x: x + x,
    "is read as 1 more than it is": lambda x: x + 1,
    "is read as 1 less than it is": lambda x: x - 1,
    "is cut to whole numbers": np.trunc,
    "is conjugated": np.conj,
    "is read one cell too far on in memory": lambda x: np.roll(x, -1),
    "is read one cell too early in memory": lambda x: np.roll(x, 1),
}


def _editing(change: Callable[..., Arguments], **options: Any) -> Form:
    def wrong(right: Any, subject: Subject, arguments: Arguments) -> Arguments:
        try:
            edited = subject.bind(change(right(subject, arguments)))
            subject.outputs(edited)
        except TypeError as error:
            raise ValueError("the op does not take the edited arguments") from error
        return edited

    return instead(read, wrong, **options)


def _attribute(name: str, change: Callable[..., Any]) -> Form:
    def when(a: Arguments) -> bool:
        return bool(change(a[name]) != a[name])

    return _editing(lambda a: a | {name: change(a[name])}, when=when, whole=name == "data_format")


def _flat(value: Any) -> list[Any]:
    return [n for part in value for n in _flat(part)] if isinstance(value, tuple) else [value]


def _reordered(order: Sequence[int], value: Any) -> Any:
    if not isinstance(value, tuple) or len(flat := _flat(value)) != len(order):
        return value
    moved = tuple(flat[i] for i in order)
    return moved if len(value) == len(order) else (moved[:2], moved[2:])


def _inverted(value: Any) -> Any:
    is_order = isinstance(value, tuple) and {*value} == {*range(len(value))}
    return tuple(map(value.index, range(len(value)))) if is_order else value


def _each_number(change: Callable[..., Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_each_number(change, part) for part in value)
    return change(value) if type(value) in (int, float) else value


def _of_attribute(subject: Subject, name: str, seen: list[Any]) -> Edits:
    def edit(how: str, change: Callable[..., Any], value: Any) -> tuple[Finding, Form]:
        return Finding("argument", name, value, f"{name} {how}."), _attribute(name, change)

    kinds, words = subject.op.attributes, [value for value in seen if isinstance(value, str)]
    given = [*(v for n, v in subject.defaults.items() if n == name), *kinds[name].examples]
    usual = list(dict.fromkeys([canonical({name: v}, kinds)[name] for v in given] + words))
    for value in usual:
        yield edit(f"is ignored: it is always taken to be {value!r}", lambda _, v=value: v, value)
    for value in usual[1:] if name in subject.defaults else ():
        how = f"is taken to be {value!r} whenever it is not {usual[0]!r}"
        yield edit(how, lambda old, v=value: old if old == usual[0] else v, value)
    for old, new in itertools.product(dict.fromkeys(words), usual):
        how = f"is taken to be {new!r} when it is {old!r}"
        yield edit(how, lambda v, old=old, new=new: new if v == old else v, new)
    for value in usual if words and len(words) < len(seen) else ():
        how = f"is taken to be {value!r} when it is given in numbers"
        yield edit(how, lambda old, v=value: old if isinstance(old, str) else v, value)
    if all(isinstance(value, bool) for value in seen):
        yield edit("is read the other way round", lambda value: not value, "negated")
    for count in {len(_flat(v)) for v in seen if isinstance(v, tuple)} & PARTS.keys():
        for order in [*itertools.permutations(range(count)), *COPIES][1:]:
            if len(order) == count:
                as_read = ", ".join(PARTS[count][i] for i in order)
                how = f"is mixed up: ({', '.join(PARTS[count])}) is used as ({as_read})"
                yield edit(how, lambda value, order=order: _reordered(order, value), order)
    if any(_inverted(value) != value for value in seen):
        yield edit("is replaced by its inverse", _inverted, "inverted")
    fractions = FRACTIONS if any(isinstance(value, float) for value in seen) else {}
    for how, change in (NUMBERS | fractions).items():
        yield edit(f"is {how}", lambda value, f=change: _each_number(f, value), how)


def _between_attributes(names: Sequence[str], arguments: Arguments) -> Edits:
    for a, b in itertools.permutations(names, 2):
        if type(arguments[a]) is type(arguments[b]) and not isinstance(arguments[a], str):
            how: dict[str, Any] = {"when": lambda call, a=a, b=b: call[a] != call[b]}
            form = _editing(lambda call, a=a, b=b: call | {a: call[b]}, **how)
            yield Finding("argument", a, b, f"{b} is used in place of {a}."), form
            form = _editing(lambda call, a=a, b=b: call | {a: call[b], b: call[a]}, **how)
            yield Finding("argument", a, b, f"{a} and {b} are swapped."), form


def _array(subject: Subject, name: str, change: Callable[..., Array]) -> Form:
    def edit(key: str, x: Array) -> Array:
        return np.asarray(change(x)).astype(x.dtype, copy=False) if key == name else x

    return _editing(lambda arguments: subject.map(edit, arguments))


def _last_axes(order: Sequence[int], rank: int) -> list[int]:
    """An order of the last few axes, as an order of all."""
    if rank < len(order):
        raise ValueError("too few axes")
    return [*range(rank - len(order)), *(rank - len(order) + axis for axis in order)]


def _stored_as(order: Sequence[int], x: Array) -> Array:
    """x's memory, read as if its axes lay in another order."""
    order = _last_axes(order, x.ndim)
    return x.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))


def _moved_to(order: Sequence[int], x: Array) -> Array:
    """x put in another order of axes, and then read as if it had not been."""
    return x.transpose(_last_axes(order, x.ndim)).reshape(x.shape)


def _along(change: Callable[[Array, int], Array], axes: Sequence[int]) -> Callable[[Array], Array]:
    def changed(x: Array) -> Array:
        for axis in axes:
            x = change(x, axis) if -x.ndim <= axis < x.ndim and x.size else x
        return x

    return changed


def _of_input(subject: Subject, name: str, trial: Trial, is_large: bool) -> Edits:
    def edit(how: str, change: Callable[..., Array], value: Any) -> tuple[Finding, Form]:
        return Finding("input", name, value, f"{name} {how}."), _array(subject, name, change)

    x = subject.arrays(trial.case.arguments)[name]
    for how, change in list(VALUES.items())[: 3 if is_large else None]:
        value = "ignored" if "no effect" in how else how.removeprefix("is ")
        yield edit(
            how, np.logical_not if x.dtype == bool and how == "is negated" else change, value
        )
    if is_inexact(x) and x.size and np.isnan(x).any() and trial.case.theme == "yours":
        text = f"A NaN in {name} is read as 0."
        yield (
            Finding("value", name, "nan", text),
            _array(subject, name, lambda x: np.where(x != x, 0, x)),
        )
    names = axis_names(subject, name, x.ndim, trial.case.arguments)
    axes = {f"{word}s": [axis] for word, axis in names.items()}
    if {"rows", "columns"} <= axes.keys():
        axes["rows and columns"] = axes["rows"] + axes["columns"]
    axes |= {"first axis": [0]} if x.ndim else {}
    for word, some in axes.items():
        yield edit(f"has its {word} in reverse order", _along(np.flip, some), "flipped")
        first = _along(lambda x, axis: np.broadcast_to(x.take([0], axis), x.shape), some)
        yield edit(f"is always read at the start of its {word}", first, "first only")
    words = [
        next((f"{w}s" for w, a in names.items() if a % x.ndim == i), f"axis {i}")
        for i in range(x.ndim)
    ]
    for count in dict.fromkeys(n for n in (2, x.ndim) if 2 <= n <= min(x.ndim, 4)):
        for order in list(itertools.permutations(range(count)))[1:]:
            right, read_as = ", ".join(words[-count:]), ", ".join(words[-count:][i] for i in order)
            how = f"has its memory read in the order [{read_as}], but it lies as [{right}]"
            yield edit(how, lambda x, order=order: _stored_as(order, x), order)
            if not is_large:
                how = f"is moved to the order [{read_as}], and then read as [{right}]"
                yield edit(how, lambda x, order=order: _moved_to(order, x), order)
    if x.ndim > 1:
        yield edit("has its last two axes swapped", lambda x: x.swapaxes(-1, -2), "transposed")


def _between_inputs(subject: Subject, names: Sequence[str]) -> Edits:
    def taking(sources: dict[str, str]) -> Form:
        def change(arguments: Arguments) -> Arguments:
            arrays = subject.arrays(arguments)
            present = {a: arrays[b] for a, b in sources.items() if {a, b} <= arrays.keys()}
            if subject.gradient and any(x.shape != arrays[a].shape for a, x in present.items()):
                raise ValueError("a gradient would get the shape of another input")
            return subject.with_arrays(arguments, present)

        return _editing(change)

    for a, b in itertools.combinations(names, 2):
        yield Finding("input", a, b, f"{a} and {b} are swapped."), taking({a: b, b: a})
    for a, b in itertools.permutations(names, 2):
        yield Finding("input", a, b, f"{b} is used in place of {a}."), taking({a: b})


def narrowings(subject: Subject, trial: Trial) -> dict[Finding, list[Form]]:
    """The float inputs, or one of them, rounded to a narrower type."""
    arrays = subject.values(trial.case.arguments)
    names = [
        name for name, x in arrays.items() if x.dtype.name in ("bfloat16", "float32", "float64")
    ]
    found = {}
    for some in [names, *([name] for name in names if len(names) > 1)] if names else ():
        for dtype in map(as_dtype, (*HALF, "float32")):

            def change(a: Arguments, some: list[str] = some, dtype: np.dtype = dtype) -> Arguments:
                return subject.map(
                    lambda n, x: x.astype(dtype).astype(x.dtype) if n in some else x, a
                )

            text = f"{' and '.join(some)} {'is' if len(some) == 1 else 'are'} rounded to {dtype}."
            found[Finding("input", some[0], dtype.name, text)] = [_editing(change)]
    return found


def all_for(subject: Subject, trials: Sequence[Trial]) -> dict[Finding, list[Form]]:
    """Every edit that is worth trying, the plainest first."""
    wrong = [trial for trial in trials if trial.wrong]
    calls = [trial.case.arguments for trial in trials]
    attributes = [n for n in subject.attributes(calls[0]) if n not in subject.algorithms]
    found = [e for n in attributes for e in _of_attribute(subject, n, [call[n] for call in calls])]
    found += _between_attributes(attributes, calls[0])
    names = list(dict.fromkeys(n for t in wrong for n in subject.arrays(t.case.arguments)))[:6]
    for name in names:
        having = [trial for trial in wrong if name in subject.arrays(trial.case.arguments)]
        fullest = max(having, key=lambda t: min(subject.arrays(t.case.arguments)[name].ndim, 4))
        size = min(subject.arrays(trial.case.arguments)[name].size for trial in having)
        found += _of_input(subject, name, fullest, is_large=size > 10 * LARGE)
    found += _between_inputs(subject, names)
    return {finding: [form] for finding, form in found}
