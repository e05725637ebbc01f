"""Every op by name. Code below `ops/` reaches the ops through this."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitlib.graph.op import Op

OPS: dict[str, "Op"] = {}
