"""A lesson's prose as HTML that needs no script: MathML for formulas, and links between pages."""

import html
import re
import warnings
from typing import Any

import latex2mathml.converter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from kitlib.workshop.lessons import INDEX

TAGS = (
    "ath|enclose|frac|i|n|o|over|padded|phantom|root|row|space|sqrt|style|sub|subsup|sup|table|td"
    "|text|tr|under|underover"
)


def to_pages(html: str) -> str:
    """An output's HTML, with its links to notebooks leading to their pages."""
    return re.sub(r'(?<=<a href=")[\w-]+\.ipynb', lambda found: page_name(found[0]), html)


def page_name(notebook_name: str) -> str:
    return "index.html" if notebook_name == INDEX else notebook_name.removesuffix("ipynb") + "html"


def mathml(latex: str, display: str) -> str:
    """The formula as browsers draw it by themselves, or its source if it cannot be converted."""
    plain = re.sub(r"\\(begin|end)\{aligned\}", r"\\\1{align*}", latex)
    plain = re.sub(r"\\(begin|end)\{equation\*?\}", "", plain)
    try:
        markup = latex2mathml.converter.convert(plain, display=display)
    except Exception:  # its errors share no base class
        markup = None
    if markup is None or re.search(r"<m[io][^>]*>\\[A-Za-z]", markup):  # an unknown command
        warnings.warn(f"This formula is shown as its source: {latex.strip()}", stacklevel=2)
        return f"<code>{html.escape(latex)}</code>"
    # The converter leaves a < in text bare, where it could start a tag.
    markup = re.sub(rf"<(?!/?m({TAGS})\b[^<>]*>)", "&lt;", markup)
    return f'<span class="formula {display}">{markup}</span>'


class Renderer(IPythonRenderer):
    def inline_math(self, body: str) -> str:
        return mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return mathml(rf"\begin{{{name}}}{body}\end{{{name}}}", "block")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if found := re.fullmatch(r"(?:\./)?([\w-]+\.ipynb)(#.*)?", url):
            url = page_name(found[1]) + (found[2] or "")
        return super().link(text, url, title)


def as_html(source: str, attachments: dict[str, Any] | None = None) -> str:
    renderer = Renderer(escape=False, attachments=attachments, anchor_link_text="#")
    return MarkdownWithMath(renderer=renderer).render(source)
