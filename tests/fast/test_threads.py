"""The thread helper keeps to its limits, and threads change no result."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import kitlib as kl
from kitlib.devices import threads
from kitlib.fast.threads import in_parallel, sum_in_parallel, thread_count
from kitlib.ops import windows
from tests.helpers import assert_same

CPU = np.zeros(1)
PATIENCE = 60  # seconds; only a fault waits that long
blas_can_be_limited = pytest.mark.skipif(not threads._blas_threads(), reason="an unknown BLAS")


def pretend(monkeypatch, count):
    monkeypatch.setattr(threads, "thread_count", lambda: count)


def on_three_threads(monkeypatch, work, **options):
    """Run three blocks that each wait for the other two, so that three threads must take part."""
    pretend(monkeypatch, 3)
    together = threading.Barrier(3, timeout=PATIENCE)
    in_parallel(lambda block: (together.wait(), work(block)), range(3), CPU, **options)


@pytest.fixture
def large_machine(monkeypatch):
    for name in threads.LIMITS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: 64)
    monkeypatch.setattr(threads, "_blas_threads", lambda: [64])


@pytest.mark.parametrize("name", threads.LIMITS)
def test_the_environment_limits_threads(large_machine, monkeypatch, name):
    for text, count in {"1": 1, " 3": 3, "2,4": 2, "99": 8, "": 8, "0": 8, "-1": 8, "x": 8}.items():
        monkeypatch.setenv(name, text)
        assert thread_count() == count


def test_affinity_limits_threads(large_machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 5})
    assert thread_count() == 2


def test_a_containers_quota_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "CPU_QUOTA", tmp_path / "cpu.max")
    assert threads._quota.__wrapped__() == 8
    for text, count in {"150000 100000\n": 2, "5000 100000\n": 1, "max 100000\n": 8}.items():
        (tmp_path / "cpu.max").write_text(text)
        assert threads._quota.__wrapped__() == count


@blas_can_be_limited
def test_threadpoolctl_limits_threads(monkeypatch, request):
    real = threads._blas_threads
    request.getfixturevalue("large_machine")
    monkeypatch.setattr(threads, "_blas_threads", real)
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert thread_count() == limit


@blas_can_be_limited
def test_blas_keeps_to_one_thread_meanwhile_and_is_restored_after_an_error(monkeypatch):
    seen = []

    def work(block):
        seen.extend(threads._blas_threads())
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(block)

    with threadpool_limits(2):
        with pytest.raises(KeyError):
            on_three_threads(monkeypatch, work, uses_blas=True)
        assert set(seen) == {1}
        assert set(threads._blas_threads()) == {2}


@pytest.mark.parametrize("why", ["one thread", "gpu", "blas has more", "blas cannot be held"])
def test_work_stays_on_the_callers_thread(monkeypatch, cupy, why):
    pretend(monkeypatch, {"one thread": 1, "blas has more": 8}.get(why, 2))
    if why == "blas cannot be held":
        monkeypatch.setattr(threads, "_blas_threads", list)
    monkeypatch.setattr(threads, "_workers", None)
    done = []
    in_parallel(done.append, range(5), cupy.zeros(1) if why == "gpu" else CPU, uses_blas=True)
    assert done == [0, 1, 2, 3, 4]


def test_workers_keep_the_callers_errstate(monkeypatch):
    seen = []
    with np.errstate(over="raise", invalid="ignore"):
        on_three_threads(monkeypatch, lambda _: seen.append(np.geterr()))
        assert seen == [np.geterr()] * 3


def test_nested_work_starts_no_more_threads(monkeypatch):
    strays = []

    def outer(_):
        me = threading.current_thread()
        in_parallel(lambda _: strays.append(threading.current_thread() is not me), range(4), CPU)

    on_three_threads(monkeypatch, outer)
    assert strays == [False] * 12


def test_a_sum_rounds_the_same_on_any_number_of_threads(monkeypatch):
    terms = np.random.default_rng(0).standard_normal((37, 50), "float32")
    sums = []
    for count in (1, 2, 3, 8):
        pretend(monkeypatch, count)
        sums.append(sum_in_parallel(np.copy, terms, CPU, terms[0].nbytes))
        assert_same(sums[-1], sums[0])
    np.testing.assert_allclose(sums[0], terms.sum(axis=0, dtype=float), atol=1e-5)


@pytest.mark.parametrize(("groups", "strides"), [(1, 1), (1, 2), (6, 1), (6, 2)])
def test_convolutions_are_the_same_on_any_number_of_threads(monkeypatch, groups, strides):
    monkeypatch.setattr(windows, "BLOCK_BYTES", 4000)
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((5, 12, 9, 6)), rng.standard_normal((3, 3, 6 // groups, 6))
    geometry = {"strides": strides, "padding": "SAME", "groups": groups}

    def results(count):
        pretend(monkeypatch, count)
        y = kl.conv2d(x, w, **geometry)
        yield y
        yield kl.conv2d_backprop_input(x.shape, w, y, **geometry)
        yield kl.conv2d_backprop_filter(x, w.shape, y, **geometry)
        if (groups, strides) == (1, 1):
            yield kl.conv2d(x, w, algorithm="winograd")

    for got, expected in zip(list(results(4)), list(results(1)), strict=True):
        assert_same(got, expected)


FORK_AND_EXIT = """
import atexit, os, threading, numpy as np
from kitlib.devices import threads
threads.thread_count = lambda: 2

def meet():
    together = threading.Barrier(2, timeout=60)
    threads.in_parallel(lambda _: together.wait(), range(2), np.zeros(1))

meet()
with threads._busy:  # as if another thread were in the middle of an op
    if os.fork() == 0:
        meet()
        os._exit(0)
print(os.wait()[1])
atexit.register(threads.in_parallel, print, "ab", np.zeros(1))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_it_works_in_a_forked_process_and_at_exit():
    output = subprocess.check_output([sys.executable, "-c", FORK_AND_EXIT], text=True)
    assert output.split() == ["0", "a", "b"]
