"""Find each exercise's answers in a notebook, with only the statements that they need.

Nothing else is run, so pictures cost no time, and a cell that fails or never ends costs no marks.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kitlib.course import catalogue
from kitlib.course.kinds import Code, Exercise
from kitlib.course.source import names_read
from kitlib.workshop.grading.statements import Statement

MAX_VERSIONS = 4
OPENS = re.compile(r"""exercise\(\s*(?:id\s*=\s*)?\\?["']([\w/-]+)""")
DEFINITE = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)


@dataclass(frozen=True)
class Answer:
    id: str
    statements: tuple[str, ...]
    expression: str  # what to hand in, once they have run


def lessons_in(text: str) -> list[str]:
    """The lessons whose exercises some code opens or, failing that, whose functions it defines."""
    known = catalogue.by_id()
    found = [known[id] for id in OPENS.findall(text) if id in known]
    if not found:
        defined = set(re.findall(r"def (\w+)", text))
        found = [e for e in known.values() if isinstance(e, Code) and e.name in defined]
        if len(set(map(catalogue.lesson_of, found))) > 1:
            return []
    return sorted({catalogue.lesson_of(exercise) for exercise in found})


def answers(statements: list[Statement], exercises: list[Exercise]) -> list[Answer]:
    """Whatever was checked, and whatever has an answer's name: the last few versions of each."""
    places = sorted(_checked(statements, exercises), key=lambda place: place[0])
    for index, statement in enumerate(statements):
        named = (exercise for exercise in exercises if exercise.name in statement.binds)
        places += [(index + 1, e.id, ast.Name(e.name, ast.Load())) for e in named]
    found: dict[str, list[Answer]] = {exercise.id: [] for exercise in exercises}
    for position, id, expression in sorted(places, key=lambda place: -place[0]):
        if len(found[id]) < MAX_VERSIONS:
            needed = _needed(statements, names_read(expression), position)
            answer = Answer(id, tuple(statements[i].code for i in needed), ast.unparse(expression))
            found[id] += [answer] * (answer not in found[id])
    return [answer for versions in found.values() for answer in versions]


def _checked(
    statements: list[Statement], exercises: list[Exercise]
) -> Iterator[tuple[int, str, ast.expr]]:
    """Each `ex.check(answer)`: where it is, whose it is, and its argument."""
    by_name, ids = {e.name: e.id for e in exercises}, {e.id for e in exercises}
    handles: dict[str, str] = {}
    for index, statement in enumerate(statements):
        if opened := OPENS.search(statement.code):
            handles |= dict.fromkeys(statement.binds, opened[1])
        for node in ast.walk(statement.node) if statement.node else ():
            match node:
                case ast.Call(ast.Attribute(owner, "check")) if len(node.args + node.keywords) == 1:
                    given = node.args[0] if node.args else node.keywords[0].value
                    direct = OPENS.search(ast.unparse(owner))
                    id = direct[1] if direct else handles.get(ast.unparse(owner))
                    # Once cells have moved, `ex` may be another exercise. The name is surer.
                    id = by_name.get(ast.unparse(given), id)
                    if id is not None and id in ids:
                        yield index, id, given


def _needed(statements: list[Statement], names: set[str], position: int) -> list[int]:
    """The statements that give these names their values at this position."""
    needed = {i for i, statement in enumerate(statements) if "*" in statement.binds}
    wanted = [(name, position) for name in names]
    while wanted:
        for index in set(_sources(statements, *wanted.pop())) - needed:
            needed.add(index)
            runs_later = isinstance(statements[index].node, ast.FunctionDef | ast.ClassDef)
            at = max(position, index) if runs_later else index
            wanted += [(name, at) for name in statements[index].reads]
    return sorted(needed)


def _sources(statements: list[Statement], name: str, position: int) -> list[int]:
    """Where a name was last set and what has changed it since; or else where it is set later."""
    setters = [i for i, statement in enumerate(statements) if name in statement.binds]
    before = [i for i in setters if i < position]
    if not before:
        return setters[-1:]
    definite = [i for i in before if isinstance(statements[i].node, (*DEFINITE, type(None)))]
    start = definite[-1] if definite else before[0]
    is_data = isinstance(statements[start].node, ast.Assign | ast.AnnAssign)
    return [
        i
        for i in range(start, position)
        if name in statements[i].binds or (is_data and _changes(statements[i], name))
    ]


def _changes(statement: Statement, name: str) -> bool:
    """Whether it holds `name[...] = ...`, `name.field = ...` or a bare `name.method(...)`."""
    if name not in statement.reads or isinstance(statement.node, ast.FunctionDef | None):
        return False
    for node in ast.walk(statement.node):
        match node:
            case (
                ast.Subscript(base, ctx=ast.Store())
                | ast.Attribute(base, ctx=ast.Store())
                | ast.Expr(ast.Call(ast.Attribute(base)))
            ) if name in names_read(base):
                return True
    return False
