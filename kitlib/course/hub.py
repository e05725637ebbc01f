"""The name that a `jupyterhub_config.py` imports. The settings are in `kitlib.workshop.hub`.

Like the `kitlib` command, this is a way in from outside: nothing in the kit imports it.
"""

from kitlib.workshop.hub import configure

__all__ = ["configure"]
