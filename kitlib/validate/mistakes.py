"""The words for each known mistake, which `mistakes.toml` holds."""

import tomllib
from importlib import resources
from typing import NamedTuple


class Mistake(NamedTuple):
    title: str
    text: str


_WORDS = tomllib.loads((resources.files(__package__) / "mistakes.toml").read_text("utf-8"))
MISTAKES = {name: Mistake(m["title"], " ".join(m["text"].split())) for name, m in _WORDS.items()}
