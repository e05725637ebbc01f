import ast
import subprocess
import sys
from pathlib import Path

import kitlib as kl

PACKAGE = Path(kl.__file__).parent
# Each may import those after it.
ORDER = [
    "cli",
    "course",
    "widgets",
    "validate",
    "layers",
    "ops",
    "graph",
    "draw",
    "shapes",
    "devices",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_imports_run_one_way_and_only_devices_imports_cupy():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports(path):
            assert top not in ("tensorflow", "torch", "onnx", "onnxruntime"), path
            assert top not in ("cupy", "cupyx") or part == "devices", path
            if top == "kitlib" and rest and rest[0] in ORDER and part in ORDER:
                assert ORDER.index(rest[0]) >= ORDER.index(part), (path, rest)


def test_import_loads_nothing_heavier_than_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import kitlib;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(run.stdout.split()) - set(sys.stdlib_module_names) <= {"kitlib", "numpy"}


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (PACKAGE.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in kl.__all__:
        assert getattr(kl, name).__doc__, name
        assert any(f"`{name}{after}" in reference for after in "(`."), name
