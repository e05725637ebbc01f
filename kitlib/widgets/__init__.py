"""The explorer and the views.

A `Call` is a function with its arguments. `trace` finds what feeds what by running it on altered
inputs (`probe`, `linear`, `padding`), and `backward` turns those links round. `scene` lays the
result out, and `web/explorer.js` draws it and handles pointing.
"""

from kitlib.widgets import views
from kitlib.widgets.explorer import explore

__all__ = ["explore", "views"]
