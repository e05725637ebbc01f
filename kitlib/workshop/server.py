"""A Jupyter Server extension, so that a saved lesson never opens on "model not found".

Installing the kit switches it on (jupyter_server.json). It touches only notebooks that are saved
inside a folder made by `kitlib lab`.
"""

from pathlib import Path
from typing import Any

from kitlib.workshop import folder, lessons


def keep_still_pictures(model: dict[str, Any], path: str, contents_manager: Any, **_: Any) -> None:
    if model.get("type") == "notebook" and folder.enclosing(
        Path(contents_manager.root_dir, path.strip("/")).parent
    ):
        lessons.drop_widget_views(model["content"])


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(keep_still_pictures)
