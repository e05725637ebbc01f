"""A widget as HTML that needs no kernel and no network.

With the environment variable KITLIB_STATIC=1, widgets display themselves in this form.
"""

import json
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitlib.widgets.widget import Widget


def web(*names: str) -> str:
    """The text of some files in web/, one after another."""
    return "\n".join((files("kitlib") / "widgets/web" / n).read_text("utf-8") for n in names)


STYLE = web("style.css")
PAGE = """<div class="kl-static"><style>{style}</style><noscript><pre>{text}</pre></noscript>
<script>(() => {{
{script}
const state = {state};
const model = {{ get: (name) => state[name], on() {{}}, off() {{}} }};
render({{ model, el: document.currentScript.parentElement }});
}})();</script></div>"""


def as_static_html(widget: "Widget") -> str:
    """An explorer or a view at its present settings. Pointing works; the controls are left out."""
    state = json.dumps({"_json": widget._json, "_settings": {}})
    state = state.replace("<", "\\u003c")  # or a "</script>" in a message would end the script
    return PAGE.format(style=STYLE, text=escape(repr(widget)), script=widget._script, state=state)
