"""A widget as HTML that needs no kernel and no network.

With the environment variable KITLIB_STATIC=1, widgets display themselves in this form.
"""

import json
from html import escape
from importlib.resources import files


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


def as_static_html(script: str, scene: str, text: str) -> str:
    """A scene, given as JSON, with the script that draws it. It can point and play, no more."""
    state = json.dumps({"scene": scene, "settings": {}})
    state = state.replace("<", "\\u003c")  # or a "</script>" in a message would end the script
    return PAGE.format(style=STYLE, text=escape(text), script=script, state=state)
