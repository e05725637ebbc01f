"""Turn the many spellings of a device into one: "cpu" or "gpu:N"."""

import os
import re

from kitlib.devices.detection import detect

_NAME = re.compile(
    r"(?:/job:\w+)?(?:/replica:\d+)?(?:/task:\d+)?/?(?:device:)?(cpu|gpu|cuda)(?::(\d+))?",
    re.IGNORECASE,
)


class DeviceError(RuntimeError):
    """The device that was asked for is not there."""


def gpu_count() -> int:
    """How many GPUs arrays can be placed on."""
    return len(detect().gpus)


def resolve(name: str | bool) -> str:
    """The plain name of a device that exists. True means a GPU if there is one.

    >>> resolve("/job:localhost/replica:0/task:0/device:CPU:0")
    'cpu'
    """
    if isinstance(name, bool):
        return "gpu:0" if name and gpu_count() else "cpu"
    match = _NAME.fullmatch(name.strip()) if isinstance(name, str) else None
    if match is None:
        raise ValueError(f"{name!r} is not a device name: use 'cpu', 'gpu' or 'gpu:1'")
    index = int(match[2] or 0)
    if match[1].lower() == "cpu":
        if index:
            raise DeviceError(f"there is no {name!r}: all the cores together are 'cpu'")
        return "cpu"
    if index < gpu_count():
        return f"gpu:{index}"
    if gpu_count():
        raise DeviceError(f"there is no {name!r}: the last GPU is 'gpu:{gpu_count() - 1}'")
    raise DeviceError(
        f"there is no {name!r}: {detect().problem}. {detect().advice} "
        "kl.device(True) takes a GPU only if there is one."
    )


def default_device() -> str:
    """The device that KITLIB_DEVICE chooses."""
    setting = os.environ.get("KITLIB_DEVICE", "").strip().lower() or "auto"
    try:
        return resolve(True if setting == "auto" else setting)
    except ValueError:
        raise ValueError(f"KITLIB_DEVICE must be cpu, gpu or auto; got {setting!r}") from None
    except DeviceError as error:
        raise DeviceError(f"KITLIB_DEVICE is {setting!r}, but {error}") from None
