"""The thread helper keeps to its limits, and threads change no result."""

import itertools
import os
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import kitlib as kl
from kitlib.fast import threads, windows
from kitlib.fast.threads import in_parallel, sum_in_parallel, thread_count
from kitlib.graph.op import each
from tests.helpers import assert_same, gradients_on, random_array

CPU = np.zeros(1)
PATIENCE = 60  # seconds; only a fault waits that long


def pretend(monkeypatch, count):
    monkeypatch.setattr(threads, "thread_count", lambda: count)


def on_three_threads(monkeypatch, work):
    """Run three blocks that each wait for the other two, so that three threads must take part."""
    pretend(monkeypatch, 3)
    together = threading.Barrier(3, timeout=PATIENCE)
    in_parallel(lambda block: (together.wait(), work(block)), range(3), CPU)


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: 64)
    monkeypatch.setattr(threads, "_blas", list)


def test_the_environment_limits_threads(large_machine, monkeypatch):
    for text, count in {"1": 1, " 3": 3, "2,4": 2, "99": 8, "": 8, "0": 8, "-1": 8, "x": 8}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", text)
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


@pytest.mark.skipif(not threads._blas(), reason="an unknown BLAS")
def test_threadpoolctl_limits_threads(monkeypatch, request):
    real = threads._blas
    request.getfixturevalue("large_machine")
    monkeypatch.setattr(threads, "_blas", real)
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert thread_count() == limit


def test_a_workers_error_reaches_the_caller(monkeypatch):
    def work(block):
        if threading.current_thread().name == "kitlib":
            raise IndexError(block)

    with pytest.raises(IndexError):
        on_three_threads(monkeypatch, work)
    on_three_threads(monkeypatch, int)


@pytest.mark.parametrize("why", ["one thread", "gpu", "no thread can start"])
def test_work_stays_on_the_callers_thread(monkeypatch, cupy, why):
    pretend(monkeypatch, 1 if why == "one thread" else 2)
    monkeypatch.setattr(threads, "_jobs", None)
    if why == "no thread can start":
        monkeypatch.setattr(threads, "_workers", [])
        monkeypatch.setattr(threading.Thread, "start", mock.Mock(side_effect=RuntimeError))
    done = []
    in_parallel(done.append, range(5), cupy.zeros(1) if why == "gpu" else CPU)
    assert done == [0, 1, 2, 3, 4]


def test_workers_keep_the_callers_errstate(monkeypatch):
    seen = []
    with np.errstate(over="raise", invalid="ignore"):
        on_three_threads(monkeypatch, lambda _: seen.append(np.geterr()))
        assert seen == [np.geterr()] * 3


def test_nested_work_ends_though_every_worker_is_busy(monkeypatch):
    done = []
    on_three_threads(monkeypatch, lambda _: in_parallel(done.append, range(4), CPU))
    assert sorted(done) == sorted([0, 1, 2, 3] * 3)


def test_a_sum_rounds_the_same_on_any_number_of_threads(monkeypatch):
    terms = np.random.default_rng(0).standard_normal((37, 50), "float32")
    sums = []
    for count in (1, 2, 3, 8):
        pretend(monkeypatch, count)
        sums.append(sum_in_parallel(np.copy, terms, CPU))
        assert_same(sums[-1], sums[0])
    np.testing.assert_allclose(sums[0], terms.sum(axis=0, dtype=float), atol=1e-5)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_three_python_threads_get_the_bits_of_a_lone_call(monkeypatch):
    """The products are large, and of odd sizes, so that BLAS rounds them by its thread count."""
    pretend(monkeypatch, 2)
    rng = np.random.default_rng(0)
    x, w, a, gamma = (
        random_array(rng, shape, "float32")
        for shape in [(6, 37, 35, 75), (3, 3, 75, 75), (301, 1001), (75, 75)]
    )
    calls = [
        partial(kl.conv2d, x, w, padding="SAME"),
        partial(kl.conv2d, x, w, algorithm="winograd"),
        partial(gradients_on, "cpu", "conv2d", x[:, ::2, ::2], x, w, 2, "SAME"),
        partial(kl.matmul, a, a.T.copy()),
        partial(kl.gdn, x, abs(gamma[0]), abs(gamma)),
        partial(kl.resize, x, (61, 50), "bicubic"),
        partial(kl.batch_norm, x, gamma[0], gamma[1]),
    ]

    def bits(call):
        return zlib.crc32(b"".join(y.tobytes() for y in each(call())))

    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        alone = list(map(bits, calls))
        assert list(pool.map(bits, calls * 4)) == alone * 4


def interrupted(call, line):
    """Press Ctrl-C as a call comes to its nth line of kitlib. False if it ends before that."""
    lines, previous = itertools.count(), sys.gettrace()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"].startswith("kitlib.") else None

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize("groups", [1, 4], ids=["dense", "depthwise"])
def test_ctrl_c_at_any_line_leaves_the_next_call_whole_and_threaded(monkeypatch, groups):
    monkeypatch.setattr(windows, "BLOCK_BYTES", 4000)
    rng = np.random.default_rng(0)
    x, w = random_array(rng, (2, 4, 4, 4)), random_array(rng, (3, 3, 4 // groups, 4))
    call = partial(kl.conv2d, x, w, padding="SAME", groups=groups)
    pretend(monkeypatch, 3)
    with threadpool_limits(2):
        expected, before, line = call(), blas_threads(), 0
        while interrupted(call, line):
            assert_same(call(), expected)
            on_three_threads(monkeypatch, int)
            line += 1
        assert line > 100
        assert blas_threads() == before


FORK_AND_EXIT = """
import atexit, os, threading, numpy as np
from kitlib.fast import threads
threads.thread_count = lambda: 2

def meet():
    together = threading.Barrier(2, timeout=60)
    threads.in_parallel(lambda _: together.wait(), range(2), np.zeros(1))

meet()
if os.fork() == 0:
    meet()
    os._exit(0)
print(os.wait()[1], flush=True)
atexit.register(threads.in_parallel, lambda text: os.write(1, text), [b"a ", b"b "], np.zeros(1))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_it_works_in_a_forked_process_and_at_exit():
    output = subprocess.check_output([sys.executable, "-c", FORK_AND_EXIT], text=True)
    assert sorted(output.split()) == ["0", "a", "b"]
