"""The explorer.

A `Call` is a function with its arguments. `trace` finds what feeds what by running it on altered
inputs (`probe`, `linear`, `padding`), `scene` lays the result out, and `explorer.js` draws it and
handles pointing. Any other view of an op, such as its backward pass, is just another `Call`.
"""

from kitlib.widgets.explorer import explore

__all__ = ["explore"]
