"""A count of calls that appears when a check runs long."""

import sys
import threading
from typing import Any

from tqdm import tqdm

SHOW_AFTER = 2  # seconds


class _Counter(tqdm):
    """tqdm without its thread and its semaphore, which a killed process would leave behind."""

    monitor_interval = 0


_Counter.set_lock(threading.RLock())


def _options_in_a_notebook() -> dict[str, Any]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or not hasattr(shell, "get_parent"):
        return {}
    # Under nbval and the like, a cell's output must not depend on speed.
    is_unattended = shell.get_parent().get("content", {}).get("allow_stdin") is False
    return {"disable": True} if is_unattended else {"file": sys.stdout}  # stderr leaves a red band


def count_calls(title: str) -> tqdm:
    options = _options_in_a_notebook()
    return _Counter(
        desc=title, unit=" calls", delay=SHOW_AFTER, mininterval=0.5, leave=False, **options
    )
