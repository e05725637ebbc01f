"""A notebook's code as a list of statements, saving what can be saved from a broken cell."""

import ast
import json
import re
import warnings
from dataclasses import dataclass, field

from kitlib.course.source import names_bound, names_read

MAX_CELL = 100_000  # characters
MAX_PIECES = 40  # lines at the margin that one statement may span, in a broken cell
TIMING = re.compile(r"(?m)^([ \t]*)%time(?:it)?[ \t]+(?!-)")
MAGIC = re.compile(r"(?m)^([ \t]*)(?:%%?[A-Za-z]|![\w./ ]|\?|[\w.]+\?\??[ \t]*$).*")
STARTS_A_STATEMENT = re.compile(r"(?m)^(?=[^\s#)\]}])(?!(?:else|elif|except|finally)\b)")
DEFINES = re.compile(r"def\s+(\w+)|(\w+)\s*=")
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Statement:
    code: str
    node: ast.stmt | None  # None if it is broken
    binds: set[str]
    reads: set[str] = field(default_factory=set)


def code_cells(data: bytes) -> list[str]:
    """The source of each code cell. Raises ValueError if this is no notebook."""
    try:
        cells = json.loads(data)["cells"]
        sources = [
            c.get("source") for c in cells if type(c) is dict and c.get("cell_type") == "code"
        ]
        return ["".join(source or "") for source in sources]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("is damaged, or is not a notebook") from None


def statements(cells: list[str]) -> list[Statement]:
    return [s for cell in cells if len(cell) <= MAX_CELL for s in _in_cell(cell)]


def _in_cell(cell: str) -> list[Statement]:
    if (whole := _parse(cell)) is not None:
        return whole
    cell = MAGIC.sub(r"\1pass", TIMING.sub(r"\1", cell))
    if (whole := _parse(cell)) is not None:
        return whole
    pieces, found, start = STARTS_A_STATEMENT.split(cell), [], 0
    while start < len(pieces):
        for end in range(start + 1, min(start + MAX_PIECES, len(pieces)) + 1):
            if (parsed := _parse("".join(pieces[start:end]))) is not None:
                break
        else:
            name = DEFINES.match(pieces[start])
            parsed = [Statement(pieces[start], None, {name[1] or name[2]} if name else set())]
            end = start + 1
        found += parsed
        start = end
    return found


def _parse(code: str) -> list[Statement] | None:
    if code[:1] in (" ", "\t"):  # Jupyter forgives a cell that is indented as a whole
        indent = code[: len(code) - len(code.lstrip(" \t"))]
        code = re.sub(f"(?m)^{indent}", "", code)
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(code).body
        return [Statement(_text(code, n), n, names_bound(n), names_read(n)) for n in body]
    except UNPARSABLE:
        return None


def _text(code: str, node: ast.stmt) -> str:
    """A function as the learner wrote it; anything else may share its line, so is rewritten."""
    if isinstance(node, ast.FunctionDef) and not node.decorator_list:
        return ast.get_source_segment(code, node) or ast.unparse(node)
    return ast.unparse(node)
