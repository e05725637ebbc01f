"""What a wrong answer is told: a headline and one thing to try. The rest is folded away."""

from collections.abc import Mapping
from typing import Any

from kitlib.course.compare import as_numbers, difference, same
from kitlib.course.fairness import Lenient
from kitlib.course.messages import WRONG, Verdict
from kitlib.course.wording import line_of, named, told
from kitlib.draw import Panel, as_html, as_text
from kitlib.validate.mistakes import MISTAKES
from kitlib.validate.report import Report

BY_HAND = "Try such a call yourself, and print each step."
ONE_SHORT = "It is one short. Try counting the outputs by hand: is a `+ 1` missing from a size?"


def on_a_call(
    given: Mapping[str, Any], outcome: str, headline: str = "", advice: str = BY_HAND
) -> str:
    """Two lines on a call that went wrong. With no headline, the call itself is that."""
    values = ", ".join(named(name, value) for name, value in given.items())
    if headline:
        return f"{headline}\nTry it{f' with {values}' * bool(values)}: {outcome}"
    return f"{f'With {values}' if values else 'When called'}, {outcome}\n{advice}"


def on_an_error(given: Mapping[str, Any], error: Exception, answer: Any) -> str:
    return on_a_call(given, f"it raises {told(error)}", advice=line_of(error, answer) or BY_HAND)


def with_inputs(given: Mapping[str, Any], text: str = "", html: str = "") -> tuple[str, str]:
    """A call's arrays as grids, above some details: as text, and as HTML."""
    arrays = {name: as_numbers(x) for name, x in given.items()}
    panels = [Panel(name, x) for name, x in arrays.items() if x is not None and x.ndim > 1]
    if not panels:
        return text, html
    return f"{as_text(panels)}\n{text}".rstrip(), as_html(panels) + html


def on_a_report(report: Report, answer: Lenient) -> Verdict:
    if report.causes:
        title, text = MISTAKES[report.causes[0]].title, MISTAKES[report.causes[0]].text
        body = f"{title[:1].upper()}{title[1:]}.\n{text}"
    else:
        body = _on_the_smallest_call(report, answer)
    return Verdict(WRONG, body, str(report), report._repr_html_(), tuple(report.causes))


def _on_the_smallest_call(report: Report, answer: Lenient) -> str:
    finding = next((found.text for found in report.findings), "")
    otherwise = f"{finding or report.summary}\nTry the call that the details show."
    if report.smallest is None:
        return otherwise
    names = [*answer.signature.positional, *answer.signature.keywords]
    given = {name: report.smallest[name] for name in names}
    try:
        got = answer.signature.call(answer, given)
    except Exception as error:
        return on_an_error(given, error, answer.answer.answer)
    try:
        outputs = answer.subject.run(report.smallest)
    except ValueError:
        return on_a_call(given, "it should raise `ValueError`, and does not.", finding)
    want = outputs[0] if len(outputs) == 1 else outputs
    if same(got, want, 1e-6):
        return otherwise
    advice = ONE_SHORT if _is_one_short(got, want) else BY_HAND
    return on_a_call(given, difference(got, want, 1e-6)[0], finding, advice)


def _is_one_short(got: Any, want: Any) -> bool:
    ours, theirs = as_numbers(want), as_numbers(got)
    if ours is None or theirs is None or ours.ndim != theirs.ndim:
        return False
    return {a - b for a, b in zip(ours.shape, theirs.shape, strict=True)} - {0} == {1}
