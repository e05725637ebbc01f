"""The name by which Jupyter Server's settings switch `kitlib.workshop.server` on or off."""


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": "kitlib.workshop.server"}]
