"""What is wrong with a notebook as it is committed, if anything."""

import re

import nbformat

MAX_BYTES = 1_000_000
MACHINE_PATH = re.compile(
    r"(?<![\w./])/(home|Users|root|tmp|work|opt|usr|var|private|mnt)/|\b[A-Z]:\\|site-packages"
)
SHOWS_SOMETHING = re.compile(
    r"^(print|display|plt\.show|(kl\.)?explore|kl\.views\.\w+)\(", re.MULTILINE
)


def faults(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    if path.stat().st_size > MAX_BYTES:
        yield "is over 1 MB"
    if "widgets" in notebook.metadata:
        yield "holds widget state"
    if not any(cell.outputs for cell in cells):
        yield "has no outputs"
    for number, cell in enumerate(cells):
        yield from (f"cell {number} {fault}" for fault in cell_faults(cell, number))


def cell_faults(cell, number):
    if cell.execution_count is None:
        yield "was not run"
    elif cell.execution_count != number + 1:
        yield "was run out of order"
    if not cell.outputs and SHOWS_SOMETHING.search(cell.source):
        yield "has had its output cleared"
    for output in cell.outputs:
        data = output.get("data", {})
        if output.output_type == "error":
            yield "holds an error"
        if "application/vnd.jupyter.widget-view+json" in data:
            yield "holds a widget view"
        texts = [output.get("text", ""), *(data[kind] for kind in data if kind.startswith("text/"))]
        if found := MACHINE_PATH.search("\n".join(texts)):
            yield f"shows a path of one machine: {found[0]}"
