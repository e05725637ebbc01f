import doctest
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_of_mistakes_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "list_mistakes.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


def test_the_examples_run():
    for page in ("docs/validating.md", "README.md"):
        result = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
        assert (result.attempted > 0, result.failed) == (True, 0)
