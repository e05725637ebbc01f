"""Write docs/mistakes.md from the words that reports use."""

import re
from pathlib import Path

from kitlib.validate.mistakes import MISTAKES

PAGE = Path(__file__).parents[1] / "docs" / "mistakes.md"
HEAD = """# Mistakes

The ids that `report.causes` can hold. An id never changes; more may be added.
`python scripts/list_mistakes.py` writes this page from `kitlib/validate/mistakes.toml`.

| Id | Mistake | Cause and mend |
|---|---|---|
"""


def page() -> str:
    rows = (f"| `{name}` | {m.title} | {m.text} |\n" for name, m in MISTAKES.items())
    return HEAD + re.sub(r"[*<]", r"\\\g<0>", "".join(rows))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
