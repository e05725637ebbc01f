"""Prefetching. Threads are synchronised by events, so no test depends on how fast they run."""

import itertools
import queue
import subprocess
import sys
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kitlib as kl
from kitlib.devices import prefetch
from kitlib.devices.arrays import device_of
from kitlib.devices.nests import map_nest
from tests import standin
from tests.helpers import assert_same

LONG = 60  # seconds; reached only when a test fails


def readers():
    return [thread for thread in threading.enumerate() if thread.name == "kitlib-prefetch"]


@pytest.fixture(autouse=True)
def no_thread_is_left(monkeypatch):
    monkeypatch.setattr(prefetch, "_PATIENCE", LONG)
    yield
    assert readers() == []


class Endless:
    """0, 1, 2, ... at each pass. `made` gets each number as it is read."""

    def __init__(self):
        self.made = queue.SimpleQueue()

    def __iter__(self):
        for n in itertools.count():
            self.made.put(n)
            yield n


def test_one_device_gives_bare_elements_in_order(device):
    got = list(kl.prefetch_to_devices(range(20), device))
    assert {device_of(x) for x in got} == {device}
    assert [int(x) for x in got] == list(range(20))
    assert list(kl.prefetch_to_devices([], device)) == []


@pytest.mark.parametrize("count", [0, 1, 6, 7])
@pytest.mark.parametrize("devices", [["gpu:1"], ["gpu:0", "cpu", "gpu:1"]])
def test_a_list_is_dealt_in_turn_and_no_tail_is_lost(cupy, devices, count):
    steps = list(kl.prefetch_to_devices(range(count), devices))
    assert all(type(step) is tuple for step in steps)
    assert len(steps) == -(-count // len(devices))
    dealt = [(int(x), device_of(x)) for step in steps for x in step]
    assert dealt == list(zip(range(count), itertools.cycle(devices)))


def test_nests_keep_their_structure_and_dtypes(device):
    pair = namedtuple("Pair", "image label")
    image = np.arange(6, dtype="float16").reshape(2, 3).T
    nest = {"a": pair(image, 3), "b": [np.zeros((0, 2), bool), (np.ones(2, "bfloat16"), 0.5)]}
    nest["c"] = kl.to_device(image, device), kl.constant(image)
    (got,) = kl.prefetch_to_devices([nest], device)
    assert map_nest(device_of, got) == map_nest(lambda _: device, nest)
    assert type(got["a"]) is pair
    found, wanted = [], []
    map_nest(found.append, got), map_nest(wanted.append, nest)
    for x, y in zip(found, wanted, strict=True):
        assert_same(kl.to_numpy(x), kl.to_numpy(y))


def test_bytes_arrive_in_the_machines_order(device):
    (got,) = kl.prefetch_to_devices([np.array([1, 2], np.dtype("int32").newbyteorder())], device)
    assert_same(kl.to_numpy(got), np.int32([1, 2]))


def test_a_source_may_reuse_its_array(device):
    def source(buffer):
        for n in range(5):
            buffer[...] = n
            yield buffer

    kept = list(kl.prefetch_to_devices(source(np.zeros(())), device))
    assert [int(x) for x in kept] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("width", [1, 2])
def test_it_reads_ahead_by_the_buffer_and_no_further(width, size):
    source = Endless()
    steps = iter(kl.prefetch_to_devices(source, ["cpu"] * width, size))
    next(steps), next(steps)
    for n in range((2 + size) * width):
        assert source.made.get(timeout=LONG) == n
    with pytest.raises(queue.Empty):
        source.made.get(timeout=0.05)
    steps.close()
    assert source.made.empty()


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), SystemExit(3)])
def test_an_exception_arrives_after_the_elements_before_it(device, error):
    def source():
        yield from range(3)
        raise error

    steps = iter(kl.prefetch_to_devices(source(), [device, device], buffer_size=9))
    assert [[int(x) for x in next(steps)] for _ in range(2)] == [[0, 1], [2]]
    with pytest.raises(type(error)) as caught:
        next(steps)
    assert caught.value is error
    assert list(steps) == []


def test_an_element_that_is_not_numbers_raises_in_its_turn(device):
    steps = iter(kl.prefetch_to_devices([1, {"name": "cat"}], device))
    assert int(next(steps)) == 1
    with pytest.raises(TypeError, match="'cat'"):
        next(steps)


def test_leaving_early_ends_the_thread_and_closes_the_source(device):
    closed = []

    class Source:
        def __iter__(self):
            try:
                yield from itertools.count()
            finally:
                closed.append(True)

    def fail_in_the_loop():
        for _ in batches:
            raise KeyError

    batches = kl.prefetch_to_devices(Source(), device)
    assert readers() == []
    for _ in batches:
        assert len(readers()) == 1
        break
    assert (readers(), closed) == ([], [True])
    with pytest.raises(KeyError) as traceback_is_kept:
        fail_in_the_loop()
    assert (readers(), closed) == ([], [True, True]), traceback_is_kept


def test_starting_again_ends_the_old_pass_and_says_so(device):
    batches = kl.prefetch_to_devices(Endless(), device)
    unstarted, old = iter(batches), iter(batches)
    assert [int(next(old)), int(next(old))] == [0, 1]
    new = iter(batches)
    assert [int(next(new)) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert len(readers()) == 1
    for stale in (old, unstarted):
        with pytest.raises(RuntimeError, match="started again"):
            next(stale)
    new.close()


def test_each_epoch_is_whole():
    batches = kl.prefetch_to_devices(np.arange(4), "cpu", 1)
    assert [[int(x) for x in batches] for _ in range(20)] == [[0, 1, 2, 3]] * 20


def test_a_one_shot_source_cannot_start_again():
    batches = kl.prefetch_to_devices(iter(range(3)), "cpu")
    steps = iter(batches)
    next(steps)
    with pytest.raises(NotImplementedError, match="one-shot"):
        iter(batches)
    assert [int(x) for x in steps] == [1, 2]


def test_a_stuck_source_holds_up_neither_a_restart_nor_its_old_consumer(monkeypatch):
    entered, release = threading.Event(), threading.Event()

    class Stuck:
        def __iter__(self):
            entered.set()
            release.wait(LONG)
            yield 0

    monkeypatch.setattr(prefetch, "_PATIENCE", 0.01)
    batches = kl.prefetch_to_devices(Stuck(), "cpu")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(next, iter(batches))
        assert entered.wait(LONG)
        (reader,) = readers()
        iter(batches)
        with pytest.raises(RuntimeError, match="started again"):
            waiting.result(LONG)
    release.set()
    reader.join(LONG)


def test_python_can_exit_in_the_middle_of_a_pass():
    code = (
        "import kitlib as kl; kl.devices.prefetch._PATIENCE = 600;"
        "steps = iter(kl.prefetch_to_devices(range(9), 'cpu')); next(steps)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=LONG)
    assert (run.returncode, run.stderr) == (0, b"")


def test_a_gpu_copy_goes_from_pinned_memory_on_a_stream_of_its_own(cupy, monkeypatch):
    log, pinned = [], []

    def watch(owner, name, describe):
        original = getattr(owner, name)

        def watched(*args, **kwargs):
            where = threading.current_thread().name, cupy.cuda.Device().id
            log.append((name, describe(*args, **kwargs), *where))
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, watched)

    def empty_pinned(shape, dtype):
        pinned.append(np.empty(shape, dtype))
        return pinned[-1]

    monkeypatch.setattr(standin.cupyx, "empty_pinned", empty_pinned)
    watch(cupy.cuda.Stream, "wait_event", lambda stream, event: stream.non_blocking)
    watch(cupy.ndarray, "set", lambda _, host, stream: host is pinned[-1] and stream.non_blocking)
    watch(cupy.cuda.Stream, "synchronize", lambda stream: stream.non_blocking)
    got = [float(x) for x in kl.prefetch_to_devices([4.0, 5.0], "gpu:1")]
    assert got == [4, 5]
    steps = [(name, True, "kitlib-prefetch", 1) for name in ("wait_event", "set", "synchronize")]
    assert log == steps * 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1], []), ValueError, "devices is empty"),
        (([1], "tpu"), ValueError, "not a device name"),
        (([1], ["cpu", "gpu:99"]), kl.DeviceError, "gpu:99"),
        (([1], "cpu", 0), ValueError, "buffer_size must be 1 or more"),
        (([1], "cpu", 1.5), ValueError, "buffer_size must be 1 or more"),
        ((5, "cpu"), TypeError, "cannot iterate over 5"),
    ],
)
def test_misuse_raises_at_the_call(arguments, error, message):
    with pytest.raises(error, match=message):
        kl.prefetch_to_devices(*arguments)
