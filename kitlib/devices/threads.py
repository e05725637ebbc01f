"""Share blocks of work among the processor's cores. NumPy lets go of the GIL while it computes.

There are never more threads than BLAS may use, so whatever limits BLAS limits kitlib too.
"""

import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from kitlib.devices.arrays import Array, on_gpu

T = TypeVar("T")

MOST_THREADS = 8  # each has scratch memory of its own, and all take turns with the GIL
TOTALS_BYTES = 10 * 2**20
LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_busy = threading.Lock()  # held while the workers are in use


def thread_count() -> int:
    """The lowest of the limits: the environment's, threadpoolctl's, affinity, a container's."""
    # OMP_NUM_THREADS may be a list, with one number for each level of nesting.
    asked = (os.environ.get(name, "").partition(",")[0].strip() for name in LIMITS)
    limits = [int(text) for text in asked if text.isdecimal() and int(text) > 0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(MOST_THREADS, cores or 1, _quota(), *limits)
    return 1 if count == 1 else min([count, *_blas_threads()])


def in_parallel(
    work: Callable[[T], object],
    blocks: Iterable[T],
    like: Array,
    *,
    uses_blas: bool = False,
    most: int = MOST_THREADS,
) -> None:
    """Call `work(block)` for each block, on several threads if the array `like` is on the CPU.

    Each call must write to a part of the result that no other call touches. Cut the blocks by
    the arrays' shapes alone, and the result is the same on any number of threads. `work` sees the
    caller's `np.errstate`, but not its `kl.device`: it should compute with arrays, not with ops.
    With `uses_blas`, BLAS keeps to one thread meanwhile, so that the cores are not overbooked.
    `most` is for work whose scratch memory is large.
    """
    blocks = list(blocks)
    count = 1 if len(blocks) < 2 or on_gpu(like) else min(thread_count(), most)
    if count > len(blocks):
        count = 1 if uses_blas else len(blocks)  # BLAS can use the cores that blocks cannot
    if count > 1 and (lock := _busy).acquire(blocking=False):  # if taken, the cores are too
        try:
            if not uses_blas:
                return _share(work, blocks, count, [])
            with _blas().limit(limits=1):
                if set(_blas_threads()) == {1}:  # Apple's BLAS cannot be limited: let it share
                    return _share(work, blocks, count, blas_libraries())
        finally:
            lock.release()
    for block in blocks:
        work(block)


def sum_in_parallel(
    term: Callable[[T], Array],
    blocks: Iterable[T],
    like: Array,
    term_bytes: int,
    *,
    uses_blas: bool = False,
) -> Array:
    """The sum of `term(block)` over one or more blocks. Each term must be a new array.

    The blocks are dealt into lanes, each with a total of its own. There are fewer lanes for large
    terms, but their number never depends on the threads, so neither does the rounding.
    """
    blocks = list(blocks)
    lanes = 1 if on_gpu(like) else MOST_THREADS
    while lanes > 1 and (lanes > len(blocks) or lanes * term_bytes > TOTALS_BYTES):
        lanes //= 2
    totals: list[Array] = [None] * lanes

    def add_up(lane: int) -> None:
        totals[lane] = term(blocks[lane])
        for block in blocks[lane + lanes :: lanes]:
            totals[lane] += term(block)

    in_parallel(add_up, range(lanes), like, uses_blas=uses_blas)
    for total in totals[1:]:
        totals[0] += total
    return totals[0]


def _share(work: Callable[[T], object], blocks: list[T], count: int, blas: list[Any]) -> None:
    """The caller and count − 1 workers each take the next block, until none is left."""
    waiting = blocks[::-1]

    def take_blocks() -> None:
        for library in blas:  # some libraries keep a limit for each thread
            library.set_num_threads(1)
        try:
            while True:
                try:
                    block = waiting.pop()
                except IndexError:
                    return
                work(block)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    jobs = []
    try:
        with suppress(RuntimeError):  # no thread can start: at exit, or at the user's limit
            for _ in range(count - 1):
                jobs.append(_workers().submit(contextvars.copy_context().run, take_blocks))
        take_blocks()
    finally:
        waiting.clear()
        errors = [job.exception() for job in jobs if not job.cancel()]  # this waits for them
    for error in filter(None, errors):
        raise error


@functools.cache
def _workers() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MOST_THREADS - 1, thread_name_prefix="kitlib")


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_libraries() -> list[Any]:
    """threadpoolctl's record of each BLAS that is loaded."""
    return _blas().lib_controllers


def _blas_threads() -> list[int]:
    return [library.num_threads or 1 for library in blas_libraries()]


@functools.cache
def _quota() -> int:
    """The cores' worth of time that a container allows."""
    with suppress(OSError, ValueError):  # no such file, or "max"
        time, period = map(int, CPU_QUOTA.read_text().split())
        return math.ceil(time / period)
    return MOST_THREADS


def _after_fork() -> None:
    """A forked process has none of its parent's threads."""
    global _busy
    _busy = threading.Lock()
    _workers.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
