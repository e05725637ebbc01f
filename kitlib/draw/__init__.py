"""Arrays as labelled grids, for reports and widgets alike.

Describe each array with a `Panel`, then draw several side by side with `as_text`, `as_html`
(inline styles only, for light and dark themes) or `as_png`. Any rank and dtype will do; arrays
must be on the host. A large array is cropped round `around`, or round its first marked cell.

>>> import numpy as np
>>> want, got = np.array([[1, 2], [3, 4.5]]), np.array([[1, 2], [np.nan, 4.5]])
>>> print(as_text([Panel("want", want), Panel("got", got, marked=want != got)]))
want (2, 2)    got (2, 2)
    0    1           0    1
0 | 1    2     0 |   1    2
1 | 3  4.5     1 |[nan] 4.5

`number` writes one value as the grids do, and `colours` gives its fill and ink.
"""

from kitlib.draw.cells import colours, largest, number
from kitlib.draw.html import as_html
from kitlib.draw.panel import Panel
from kitlib.draw.picture import as_png
from kitlib.draw.text import as_text

__all__ = ["Panel", "as_html", "as_png", "as_text", "colours", "largest", "number"]
