"""Share blocks of work among the processor's cores. NumPy lets go of the GIL while it computes.

Nothing here outlives a call, and BLAS's own threads are left as they are: their number decides how
a product rounds. So neither Ctrl-C nor another thread's op can change a result.
"""

import contextvars
import functools
import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from kitlib.devices.arrays import Array, on_gpu

T = TypeVar("T")

MOST_THREADS = 8  # each has scratch memory of its own, and all take turns with the GIL
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def thread_count() -> int:
    """As many threads as BLAS may use, so that whatever limits BLAS limits kitlib too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # it may be a list
    limits = [MOST_THREADS, cores or 1, _quota(), *(blas.num_threads for blas in _blas())]
    return min([*limits, int(asked)] if asked.isdecimal() and int(asked) else limits)


def in_parallel(work: Callable[[T], object], blocks: Iterable[T], like: Array) -> None:
    """Call `work(block)` for each block, on several threads if the array `like` is on the CPU.

    Each call must write to a part of the result that no other call touches. Cut the blocks by
    the arrays' shapes alone, and the result is the same on any number of threads. `work` should
    compute with arrays, not with ops. Large matrix products are for BLAS's threads, not for these.
    """
    waiting = list(blocks)[::-1]
    helpers = 0 if len(waiting) < 2 or on_gpu(like) else min(thread_count(), len(waiting)) - 1

    def take_blocks() -> None:
        try:
            while True:
                try:
                    block = waiting.pop()
                except IndexError:
                    return
                work(block)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    if not helpers:
        return take_blocks()
    from concurrent.futures import ThreadPoolExecutor  # here, to keep `import kitlib` quick

    with ThreadPoolExecutor(helpers, thread_name_prefix="kitlib") as pool:
        jobs = []
        with suppress(RuntimeError):  # no thread can start: at exit, or at the user's limit
            for _ in range(helpers):  # the context carries np.errstate
                jobs.append(pool.submit(contextvars.copy_context().run, take_blocks))
        take_blocks()
    for job in jobs:
        job.result()


def sum_in_parallel(term: Callable[[T], Array], blocks: Iterable[T], like: Array) -> Array:
    """The sum of `term(block)`, a small array, over one or more blocks, added in their order."""
    terms: dict[int, Array] = {}
    in_parallel(lambda item: terms.update({item[0]: term(item[1])}), enumerate(blocks), like)
    return sum((terms[i] for i in range(1, len(terms))), terms[0])


@functools.cache
def _blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _quota() -> int:
    """The cores' worth of time that a container allows."""
    with suppress(OSError, ValueError):  # no such file, or "max"
        time, period = map(int, CPU_QUOTA.read_text().split())
        return math.ceil(time / period)
    return MOST_THREADS
