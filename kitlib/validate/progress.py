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


def _is_unattended_notebook() -> bool:
    """Whether nbval or the like runs this cell, whose output must not depend on speed."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = shell.get_parent() if shell and hasattr(shell, "get_parent") else {}
    return request.get("content", {}).get("allow_stdin") is False


def count_calls(title: str) -> tqdm:
    hidden: dict[str, Any] = {"disable": True} if _is_unattended_notebook() else {}
    return _Counter(
        desc=title, unit=" calls", delay=SHOW_AFTER, mininterval=0.5, leave=False, **hidden
    )
