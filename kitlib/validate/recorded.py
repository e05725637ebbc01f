"""Read a recorded call from an .npz file, without trusting the file."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, get_origin

import numpy as np

from kitlib.devices.arrays import Array
from kitlib.graph.dtypes import as_dtype
from kitlib.graph.parameters import Arguments
from kitlib.graph.sparse_tensor import SparseTensor
from kitlib.validate.subjects import Subject

MOST_BYTES = 2**28  # of the file, and of its arrays once unpacked
MOST_ARRAYS = 1000


def _declared_bytes(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """The size that an array's header promises, which need not be what the file holds."""
    with archive.open(member) as file:
        version = np.lib.format.read_magic(file)
        read = np.lib.format.read_array_header_1_0
        shape, _, dtype = (read if version == (1, 0) else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError(
            f"{member.filename} holds Python objects, and files are never unpickled. Save numbers "
            "and strings only, and leave out arguments that are None."
        )
    return max(member.file_size, math.prod(map(abs, shape)) * max(dtype.itemsize, 1))


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"it holds {size / 2**20:,.0f} MiB, and the limit is {MOST_BYTES // 2**20} MiB. "
            "Record a smaller batch."
        )


def _arrays(path: Path) -> dict[str, Array]:
    _check_size(path.stat().st_size)
    with zipfile.ZipFile(path) as archive:
        if len(members := archive.infolist()) > MOST_ARRAYS:
            raise ValueError(f"it holds {len(members)} arrays, and the limit is {MOST_ARRAYS}")
        _check_size(sum(_declared_bytes(archive, member) for member in members))
    with np.load(path, allow_pickle=False) as file:
        # NumPy saves bfloat16 as two raw bytes.
        return {n: x.view(as_dtype("bfloat16")) if x.dtype == "V2" else x for n, x in file.items()}


def _take_list(arrays: dict[str, Array], name: str) -> list[Array]:
    """Remove and give `name`, `name_1`, `name_2`…, or `name_0`, `name_1`…."""
    found = [key for key in arrays if re.fullmatch(rf"{name}(_\d+)?", key)]
    return [arrays.pop(key) for key in sorted(found, key=lambda key: (len(key), key))]


def read_call(path: Path, subject: Subject) -> tuple[Arguments, Any]:
    """The arguments by name, and the result. Raises ValueError if the file is not such a record."""
    try:
        arrays = _arrays(path)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} is not a readable .npz file ({error}). Use np.savez.") from None
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None

    held, inputs = ", ".join(arrays) or "nothing", subject.op.inputs
    if not (outputs := _take_list(arrays, "output")):
        raise ValueError(f"{path} needs the result as `output`, but holds {held}")
    arguments: Arguments = {name: _take_list(arrays, name) for name in inputs.lists}
    for name in inputs.sparse:
        parts = [f"{name}_{part}" for part in ("indices", "values", "dense_shape")]
        if not set(parts) <= set(arrays):
            raise ValueError(f"{path} needs {', '.join(parts)}, but holds {held}")
        indices, values, shape = map(arrays.pop, parts)
        arguments[name] = SparseTensor(indices, values, shape.tolist())
    for name, x in arrays.items():
        text = x.astype(str) if x.dtype.kind == "S" else x
        arguments[name] = x if name in inputs.names else text.tolist()
    is_list = get_origin(subject.op.signature.return_annotation) is list
    return arguments, outputs if is_list or len(outputs) > 1 else outputs[0]
