"""Copy the next batches to their devices in the background, while the present one is used."""

import functools
import itertools
import operator
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from kitlib.devices.arrays import Array, current, move, on_gpu, to_numpy
from kitlib.devices.detection import load_cupy
from kitlib.devices.names import resolve
from kitlib.devices.nests import map_nest

_PATIENCE = 2.0  # seconds to wait for a source that is in the middle of making an element


def prefetch_to_devices(
    iterable: Iterable[Any], devices: str | bool | Sequence[str], buffer_size: int = 2
) -> Iterable[Any]:
    """Iterate over `iterable`, with each element copied to a device ahead of its use.

    Elements are arrays, numbers, or tuples, lists and dicts of them. With a list of devices each
    step is a tuple with one element per device, dealt in turn; the last step may be shorter.
    A thread reads at most `buffer_size` steps ahead. Iterating again starts again, and ends the
    pass before it.

    >>> [[int(x) for x in step] for step in prefetch_to_devices(range(5), ["cpu", "cpu"])]
    [[0, 1], [2, 3], [4]]
    """
    several = isinstance(devices, list | tuple)
    given: Any = devices if several else [devices]
    names = [resolve(name) for name in given]
    if not names:
        raise ValueError("prefetch_to_devices: devices is empty: name at least one")
    if not hasattr(buffer_size, "__index__") or operator.index(buffer_size) < 1:
        raise ValueError(f"prefetch_to_devices: buffer_size must be 1 or more; got {buffer_size!r}")
    if not (isinstance(iterable, Iterable) or hasattr(iterable, "__getitem__")):
        raise TypeError(f"prefetch_to_devices: cannot iterate over {iterable!r:.60}")
    return _Prefetched(iterable, names, several, buffer_size)


class _Prefetched:
    def __init__(self, source: Iterable[Any], devices: list[str], several: bool, size: int) -> None:
        self._source, self._devices, self._several, self._size = source, devices, several, size
        self._reader: _Reader | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._reader is not None:
            if isinstance(self._source, Iterator):
                raise NotImplementedError(
                    "prefetch_to_devices: cannot start again, because the source is a one-shot "
                    "iterator. Give it a list, or an object whose __iter__ starts afresh."
                )
            self._reader.replace()
        self._reader = _Reader(self._source, self._devices, self._size)
        return self._reader.steps(self._several)


class _Reader(threading.Thread):
    """One pass over the source."""

    def __init__(self, source: Iterable[Any], devices: list[str], size: int) -> None:
        super().__init__(name="kitlib-prefetch", daemon=True)
        self._source = source
        self._copiers = [_copier(device) for device in devices]
        self._room = threading.Semaphore(size)
        self._ready: queue.SimpleQueue[Any] = queue.SimpleQueue()  # steps, then None or an error
        self._stopping = self._replaced = False

    def run(self) -> None:
        step: list[Any] = []
        ending = None
        try:
            self._room.acquire()
            for copy, element in zip(itertools.cycle(self._copiers), self._source):
                step.append(map_nest(copy, element))
                if len(step) == len(self._copiers):
                    self._ready.put(tuple(step))
                    step = []
                    self._room.acquire()
                if self._stopping:
                    return
        except BaseException as error:  # the consumer raises it, after the elements before it
            ending = error
        if step:
            self._ready.put(tuple(step))
        self._ready.put(ending)

    def steps(self, several: bool) -> Generator[Any, None, None]:
        try:
            if not self._stopping:
                self.start()
            while not self._stopping and (step := self._ready.get()) is not None:
                if isinstance(step, BaseException):
                    raise step
                self._room.release()
                yield step if several else step[0]
            if self._replaced:
                raise RuntimeError(
                    "prefetch_to_devices: this pass ended because the iteration was started "
                    "again. For two passes at once, call prefetch_to_devices twice."
                )
        finally:  # also reached when the consumer leaves its loop early
            self.stop()

    def replace(self) -> None:
        """Give way to a new pass."""
        self._replaced = True
        self.stop()

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        self._room.release()
        self._ready.put(None)  # wakes a consumer that waits in another thread
        if self.is_alive() and self is not threading.current_thread() and not sys.is_finalizing():
            self.join(_PATIENCE)
        self._ready = queue.SimpleQueue()  # lets go of the steps that nobody will take
        self._ready.put(None)


def _on_host(x: Any) -> Array:
    """x as a NumPy array in this machine's byte order, which is the only one a GPU reads."""
    host = to_numpy(x)
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder())


def _copier(device: str) -> Callable[[Any], Array]:
    """A function that copies to a device. It always copies: a source may reuse its arrays."""
    if device == "cpu":
        return lambda x: _on_host(x).copy()
    cuda = load_cupy().cuda
    with current(device):
        streams = cuda.get_current_stream(), cuda.Stream(non_blocking=True)
    return functools.partial(_copy_to_gpu, device, *streams)


def _copy_to_gpu(device: str, working: Any, copying: Any, x: Any) -> Array:
    import cupyx

    with current(device), working:
        if on_gpu(x):
            return move(x, device).copy()
        host = _on_host(x)
        pinned = cupyx.empty_pinned(host.shape, host.dtype)  # only pinned memory is copied alone
        pinned[...] = host
        result = load_cupy().empty(host.shape, host.dtype)
        # That memory may have just been freed by work that the GPU has not finished yet.
        copying.wait_event(working.record())
        result.set(pinned, stream=copying)
        copying.synchronize()
        return result
