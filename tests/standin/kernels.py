"""The stand-in's RawKernel: it compiles a kernel's real source for the host, and runs that.

A GPU would go on silently after an argument of the wrong type, an index out of range or a race.
Here each is an error. Speed and a GPU's own rounding are not tested.
"""

import ctypes
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tests.standin.array import StandInError, addressed, unwrap

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__" / "kernels"
FLAGS = ("-std=c++17", "-O1", "-fwrapv", "-shared", "-fPIC", "-x", "c++")

launches = Counter()  # by kernel name


def kernel_names(code):
    return re.findall(r"(?m)^KERNEL (\w+)\(", code)


def _build(compiler, code):
    """The code as a loaded library. Builds are kept on disk, under a hash of what made them."""
    key = hashlib.sha256(repr((compiler, platform.machine(), FLAGS, code)).encode()).hexdigest()
    path = BUILDS / f"{key[:24]}.so"
    if not path.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            built = Path(folder, "kernel.so")
            command = [compiler, *FLAGS, "-", "-o", built]
            run = subprocess.run(command, input=code, capture_output=True, encoding="utf-8")
            if run.returncode:
                raise StandInError(f"the kernel does not compile:\n{run.stderr}")
            os.replace(built, path)  # whole or not at all, since other processes may be looking
    return ctypes.PyDLL(str(path))  # it keeps the GIL, because host.h has global variables


@functools.cache
def compiler():
    """A C++ compiler that can build the shim, or None."""
    if sys.platform == "win32":
        return None
    if (
        sys.platform == "darwin"
        and subprocess.run(["xcode-select", "-p"], capture_output=True).returncode
    ):
        return None  # its g++ is then only an offer to install one
    for found in filter(None, map(shutil.which, ("g++", "clang++"))):
        try:
            _build(found, (HERE / "host.h").read_text(encoding="utf-8"))
        except (StandInError, OSError):  # too old for _Float16, or nowhere to write
            continue
        return found
    return None


@functools.cache
def _library(code):
    before, after = ((HERE / name).read_text(encoding="utf-8") for name in ("host.h", "launch.h"))
    exports = "".join(f"EXPORT({name})\n" for name in kernel_names(code))
    return _build(compiler(), before + code + after + exports)


def _passed(argument):
    """An argument's type as launch.h would write it, and the array that it points to, if any."""
    if isinstance(argument, np.generic):
        return argument.dtype.name, None
    if not (isinstance(argument, np.ndarray) and argument.size == 1):
        raise TypeError(f"the stand-in's kernels take NumPy values; got {type(argument)}")
    if not (addressed.arrays and argument.view("int64")[0] == addressed.arrays[0][0]):
        return f"{argument.nbytes} bytes", None
    _, array = addressed.arrays.pop(0)
    return f"{array.dtype.name}[{array.ndim}]", unwrap(array, moves_only=True)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name

    def _function(self, prefix):
        function = getattr(_library(self.code), f"{prefix}_{self.name}")
        function.restype = ctypes.c_char_p
        return function

    def __call__(self, grid, block, args):
        """Always 21 threads, whatever was asked for, so that each goes round its loop."""
        if not (0 < grid[0] < 2**31 and 0 < block[0] <= 1024):
            raise StandInError(f"CUDA cannot launch {grid} blocks of {block} threads")
        wanted = self._function("parameters")().decode().split(";")[:-1]
        try:
            given, arrays = zip(*map(_passed, args), strict=True)
        finally:
            addressed.arrays.clear()
        if [kind.removeprefix("const ") for kind in wanted] != list(given):
            raise StandInError(f"{self.name} takes {wanted}; got {list(given)}")
        regions, owners = [], []
        for kind, array in zip(wanted, arrays, strict=True):
            if array is not None and not kind.startswith("const"):
                low, high = np.lib.array_utils.byte_bounds(array)
                owners.append(np.zeros(max(high - low, 0) // array.itemsize, "uint8"))
                regions += [low, high, owners[-1].ctypes.data]
        values = [np.asarray(argument) for argument in args]
        pointers = [value.ctypes.data for value in values]
        launches[self.name] += 1
        if fault := self._function("launch")(_addresses(pointers), _addresses(regions)):
            raise StandInError(f"in the kernel {self.name}, {fault.decode()}")


def _addresses(numbers):
    return (ctypes.c_void_p * len(numbers))(*numbers)
