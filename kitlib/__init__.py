"""The tensor ops of deep learning, with TensorFlow's semantics, on NumPy and CuPy.

Only the names in `__all__` are public.
"""

import importlib
from typing import TYPE_CHECKING, Any

from kitlib import shapes
from kitlib.devices.arrays import to_device, to_numpy
from kitlib.devices.contexts import deterministic, device, force_cpu, force_gpu
from kitlib.devices.detection import (
    gpu_device_name,
    is_built_with_cuda,
    is_gpu_available,
    list_devices,
)
from kitlib.devices.names import DeviceError
from kitlib.ops.channels import bias_add
from kitlib.ops.conv import (
    conv2d,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv2d_transpose,
)
from kitlib.ops.joining import stack, unstack
from kitlib.ops.layout import nchw_to_nhwc, nhwc_to_nchw

if TYPE_CHECKING:
    from kitlib.images import load_image
    from kitlib.widgets import explore

__version__ = "0.1.0"

# These bring heavier libraries with them, so each is imported on first use.
_LAZY = {"explore": "kitlib.widgets", "load_image": "kitlib.images"}

__all__ = [
    "DeviceError",
    "bias_add",
    "conv2d",
    "conv2d_backprop_filter",
    "conv2d_backprop_input",
    "conv2d_transpose",
    "deterministic",
    "device",
    "explore",
    "force_cpu",
    "force_gpu",
    "gpu_device_name",
    "is_built_with_cuda",
    "is_gpu_available",
    "list_devices",
    "load_image",
    "nchw_to_nhwc",
    "nhwc_to_nchw",
    "shapes",
    "stack",
    "to_device",
    "to_numpy",
    "unstack",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'kitlib' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
