"""The static site's pages, made from a small course."""

import os
import re
import subprocess
import sys
import warnings

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from kitlib import cli
from kitlib.workshop.site.markdown import as_html
from tests.workshop.course import FIRST, INDEX, SECOND


def parse(text):
    return BeautifulSoup(text, "html.parser")


def page(path):
    return parse(path.read_text(encoding="utf-8"))


def stored(source):
    return new_code_cell(source, outputs=[new_output("stream", text="<b>stored</b>")])


def test_a_lesson_is_run_or_else_keeps_its_stored_outputs(course, tmp_path, capsys):
    course.ship(INDEX, new_markdown_cell("# Map\n[go](01-first.ipynb#A-part)"))
    course.ship(
        FIRST,
        new_markdown_cell("# 1. `a` < b\n## A part\n[map](./00-index.ipynb)"),
        stored("import os; open('litter', 'w').close(); print(os.environ['KITLIB_STATIC'])"),
    )
    course.ship(SECOND, stored("print('fresh')"), stored("raise OSError('no weights')"))
    assert cli.main(["export", "site"]) == 0
    assert f"{SECOND} keeps its stored outputs. OSError: no weights" in capsys.readouterr().err
    index, first, second = (
        page(tmp_path / "site" / f"{name}.html") for name in ("index", "01-first", "02-second")
    )
    assert [pre.text for pre in first.select(".output pre")] == ["1\n"]
    assert [pre.text for pre in second.select(".output pre")] == ["<b>stored</b>"] * 2
    assert [bool(p.select(".notice")) for p in (index, first, second)] == [False, False, True]
    assert index.find("a", string="go")["href"] == "01-first.html#A-part"
    assert first.find(id="A-part")
    assert first.find("a", string="map")["href"] == "index.html"
    assert first.title.text == "1. a < b · kitlib"
    assert [a["href"] for a in first.select("footer a")] == ["index.html", "02-second.html"]
    assert not list(tmp_path.rglob("litter"))


def test_a_kernel_that_dies_costs_only_its_own_lesson(course, tmp_path, capsys):
    course.ship(FIRST, stored("import os; os._exit(1)"))
    assert cli.main(["export", "site", "--run", "1"]) == 0
    assert f"{FIRST} keeps its stored outputs. Kernel died" in capsys.readouterr().err
    assert len(list((tmp_path / "site").iterdir())) == 3


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_stops_it_quietly(course, tmp_path):
    course.ship(INDEX, stored("import os, time; os.kill(os.getppid(), 2); time.sleep(200)"))
    program = (
        "import pathlib, signal; from kitlib import cli; from kitlib.workshop import lessons;"
        "signal.signal(2, signal.default_int_handler); lessons.PACKAGE = pathlib.Path('kit');"
        "raise SystemExit(cli.main(['export', 'site']))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=150)
    assert (result.returncode, b"Traceback" in result.stderr) == (130, False), result.stderr
    assert list((tmp_path / "site").iterdir()) == []


def test_only_its_own_pages_are_replaced(course, tmp_path, capsys):
    for version in (1, 2):
        course.release(version)
        (course.kit / INDEX).unlink()
        assert cli.main(["export", "site", "--run"]) == 0
        links = page(tmp_path / "site/index.html").select("main li a")
        assert [a.text for a in links] == [f"{FIRST} × {version}", f"{SECOND} × {version}"]
    (tmp_path / "site/02-second.html").write_text("my own page")
    assert cli.main(["export", "site", "--run"]) == 1
    assert "is left alone" in capsys.readouterr().err
    assert (tmp_path / "site/02-second.html").read_text() == "my own page"


@pytest.mark.parametrize(
    ("source", "text", "tag"),
    [
        (r"$a_i<b_i$", "ai<bi", "msub"),
        (r"$$\frac{n - k}{s} > 1$$", "n−ks>1", "mfrac"),
        (r"$\text{if <b> or <max>}$", "if <b> or <max>", "mtext"),
        ("$$\n\\begin{aligned} a &= 1 \\\\ b &= 2 \\end{aligned}\n$$", "a=1b=2", "mtable"),
        (r"\begin{equation} \sqrt{x} \end{equation}", "x", "msqrt"),
        ("| a |\n|---|\n| $x^2$ |", "x2", "msup"),
    ],
)
def test_formulas_become_mathml(source, text, tag):
    (formula,) = parse(as_html(source)).find_all("math")
    assert re.sub(r"\s", " ", formula.text) == text
    assert formula.find(tag)


@pytest.mark.parametrize("latex", [r"\nonsense{x} < y", r"\left( x", "x^"])
def test_a_formula_that_cannot_be_converted_shows_its_source(latex):
    with pytest.warns(UserWarning, match="shown as its source"):
        assert parse(as_html(f"${latex}$")).code.text == latex


def test_code_and_other_sites_are_left_alone():
    with warnings.catch_warnings(action="error"):
        prose = parse(as_html("`$a$` [x](https://example.org/01-a.ipynb)"))
    assert (prose.code.text, prose.a["href"]) == ("$a$", "https://example.org/01-a.ipynb")
