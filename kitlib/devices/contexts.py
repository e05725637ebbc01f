"""`with` blocks that say where and how ops run. They nest, and each thread has its own."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from kitlib.devices.names import resolve


class _Settings(threading.local):
    device: str | None = None
    deterministic: bool = False
    definitions_only: bool = False


settings = _Settings()


@contextmanager
def setting(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the length of a `with` block."""
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


def device(name_or_use_gpu: str | bool) -> AbstractContextManager[None]:
    """Run the block's ops on one device, moving their inputs there.

    Takes a name such as "cpu", "gpu" or "/device:GPU:1", or True for a GPU if there is one.
    """
    return setting(settings, "device", resolve(name_or_use_gpu))


def force_gpu() -> AbstractContextManager[None]:
    """Run the block's ops on the first GPU. Raises DeviceError if there is none."""
    return device("gpu")


def force_cpu() -> AbstractContextManager[None]:
    """Run the block's ops on the CPU."""
    return device("cpu")


def deterministic() -> AbstractContextManager[None]:
    """Refuse, with NotImplementedError, any algorithm whose result can vary from run to run."""
    return setting(settings, "deterministic", True)


def definitions_only() -> AbstractContextManager[None]:
    """Run the block's ops by their definitions, with none of the speed-ups in `fast/`."""
    return setting(settings, "definitions_only", True)
