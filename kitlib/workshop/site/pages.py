"""One notebook as one self-contained page."""

import re
from pathlib import Path
from typing import Any

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from kitlib.workshop.site import markdown

HERE = Path(__file__).parent
GENERATOR = "kitlib static site"  # in the head of every page, which marks it as ours to replace


def title(notebook: NotebookNode, otherwise: str) -> str:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# (.+)", prose, re.MULTILINE)
    return heading[1].replace("`", "").strip() if heading else otherwise


def contents(titles: dict[str, str]) -> NotebookNode:
    """A front page, for a course with no map of its own."""
    links = "".join(f"\n- [{text}]({name})" for name, text in titles.items())
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(f"# Lessons\n{links}")])


class Site:
    def __init__(self, titles: dict[str, str]) -> None:
        """`titles` are the notebooks' titles by file name, in the order of the course."""
        self._links = [(markdown.page_name(name), text) for name, text in titles.items()]
        self._style = (HERE / "page.css").read_text(encoding="utf-8")
        self._style += HtmlFormatter(style="xcode").get_style_defs(".highlight")
        self._exporter = HTMLExporter(
            template_name="basic",
            template_file="page.html.j2",
            extra_template_paths=[str(HERE)],
            filters={"prose": markdown.as_html, "to_pages": markdown.to_pages},
        )

    def page(self, name: str, notebook: NotebookNode, was_run: bool) -> str:
        place = [link for link, _ in self._links].index(markdown.page_name(name))
        has_code = any(cell.cell_type == "code" for cell in notebook.cells)
        resources: dict[str, Any] = {
            "generator": GENERATOR,
            "style": self._style,
            "links": self._links,
            "place": place,
            "stored": has_code and not was_run,
        }
        return self._exporter.from_notebook_node(notebook, resources)[0]
