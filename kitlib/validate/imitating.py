"""Compute what an implementation with some mistakes would give.

Every op has these three steps. `compute` has more inside it, if the op's family has a model.
"""

from collections.abc import Callable, Sequence

from kitlib.devices.arrays import Array
from kitlib.graph.parameters import Arguments
from kitlib.validate.mistakes import Form, making, step
from kitlib.validate.subjects import Subject

NO_RESULT = (ValueError, IndexError, ZeroDivisionError)  # a mistake may have no definite one


@step
def read(subject: Subject, arguments: Arguments) -> Arguments:
    return arguments


@step
def compute(subject: Subject, arguments: Arguments) -> list[Array]:
    model = subject.family.model
    return model(subject, arguments) if model else subject.run(arguments)


@step
def write(subject: Subject, arguments: Arguments, outputs: list[Array]) -> list[Array]:
    return outputs


def imitate(
    subject: Subject,
    arguments: Arguments,
    forms: Sequence[Form],
    crop: Callable[[Arguments], Arguments] = lambda arguments: arguments,
) -> list[Array]:
    """The outputs, with the cells masked that have no definite value. Raises one of NO_RESULT."""
    with making(forms):
        arguments = subject.widest(crop(read(subject, arguments)))
        return write(subject, arguments, compute(subject, arguments))
