"""A notebook's code as a list of statements, saving what can be saved from a broken cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field

from IPython.core.inputtransformer2 import TransformerManager

from kitlib.course.source import names_bound, names_read

MAX_CELL = 100_000  # characters
MAX_PIECES = 40  # lines at the margin that one statement may span, in a broken cell
MAGIC_CALL = re.compile(r"(?m)^([ \t]*)get_ipython\(\)\.(\w+)\((.*)\)$")  # as IPython writes one
STARTS_A_STATEMENT = re.compile(r"(?m)^(?=[^\s#)\]}])(?!(?:else|elif|except|finally)\b)")
DEFINES = re.compile(r"def\s+(\w+)|(\w+)\s*=")
UNPARSABLE = (SyntaxError, ValueError, RuntimeError, MemoryError)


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
    with suppress(*UNPARSABLE):
        cell = _as_python(cell)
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


def _as_python(cell: str) -> str:
    """The cell as Jupyter reads it, with the code that magics wrap in place of the magics."""
    return MAGIC_CALL.sub(_wrapped_code, TransformerManager().transform_cell(cell))


def _wrapped_code(call: re.Match[str]) -> str:
    indent, method, arguments = call.groups()
    match method, ast.literal_eval(f"[{arguments}]"):
        case "run_cell_magic", [_, _, str(body)]:
            return _as_python(body)
        case "run_line_magic", ["time" | "timeit", str(code)] if code and code[0] != "-":
            return indent + code
    return indent + "pass"


def _parse(code: str) -> list[Statement] | None:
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
