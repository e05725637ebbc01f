"""Write docs/mistakes.md from the words that reports use."""

import re
from pathlib import Path

from kitlib.validate.mistakes import MISTAKES

PAGE = Path(__file__).parents[1] / "docs" / "mistakes.md"
HEAD = """# Mistakes

The ids that `report.causes` can hold. A report explains each one. An id never changes.
`python scripts/list_mistakes.py` writes this page.

| Id | Mistake |
|---|---|
"""


def page() -> str:
    rows = (f"| `{name}` | {m.title} |\n" for name, m in sorted(MISTAKES.items()))
    return HEAD + re.sub(r"[*<]", r"\\\g<0>", "".join(rows))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
