"""The kit's public interface as plain data.

`interface.json` holds this for release 0.1.0 (commit e5fc293). Never record it again: programs
were written against it. A later release gets a file of its own.
"""

import contextlib
import inspect
import io
import re

import kitlib as kl
from kitlib import cli
from kitlib.course import hub, kinds, resnet
from kitlib.validate.mistakes import MISTAKES

KINDS = ("Exercise", "Predict", "Code", "Forward", "Backward", "Function", "Judged")
SCATTERS = [f"scatter_{how}" for how in ("update", "add", "sub", "mul", "div", "min", "max")]
LAYER = ["__call__", "variables"]
MEMBERS = [  # an object of each class, and the attributes that the docs name
    (kl.constant(1.0), ["shape", "ndim", "dtype", "device", "name", "numpy", "ops_by_device"]),
    (kl.Variable(1.0), ["assign", "assign_add", "assign_sub", *SCATTERS]),
    (kl.layers.BatchNorm(), [*LAYER, "apply_updates"]),
    (kl.layers.Conv2D(1, 1), LAYER),
    (kl.layers.Conv2DTranspose(1, 1), LAYER),
    (kl.layers.GDN(), LAYER),
    (kinds.Exercise("a/b", "B", print, hints=[]), ["mark", "name", "shown_solution"]),
]


def public():
    """Each public object, by its name after `kitlib.`."""
    found = {name: getattr(kl, name) for name in kl.__all__}
    for part in ("layers", "shapes", "views"):
        found |= {f"{part}.{name}": getattr(found[part], name) for name in found[part].__all__}
    found |= {f"course.kinds.{name}": getattr(kinds, name) for name in KINDS}
    found["course.hub.configure"] = hub.configure
    for name in ("load_weights", "load_recording", "why_skipped"):  # lesson 20 holds all three
        found[f"course.resnet.{name}"] = getattr(resnet, name)
    for owner, names in MEMBERS:
        found |= {f"{type(owner).__name__}.{name}": getattr(owner, name) for name in names}
    return found


def parameters(value):
    """Each parameter's name and kind, and the text of its default if it has one."""
    if not callable(value) or value in (kl.DeviceError, kl.Tensor):  # users do not make these
        return []
    listed = []
    for p in inspect.signature(value).parameters.values():
        default = [] if p.default is p.empty else [getattr(p.default, "__name__", repr(p.default))]
        listed.append([p.name, p.kind.name, *default])
    return listed


def options(command):
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    return sorted(set(re.findall(r"(?m)(?:^  |, )(--?[a-z][a-z-]*)", usage.getvalue())))


def interface():
    return {
        "names": {name: parameters(value) for name, value in public().items()},
        "commands": {command: options(command) for command in ("doctor", *cli.COMMANDS)},
        "mistakes": sorted(MISTAKES),
    }
