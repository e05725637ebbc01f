"""The kit's own wheel, put together again from an installed copy of it."""

import base64
import csv
import hashlib
import io
import zipfile
from importlib.metadata import Distribution

from kitlib.course.lessons import PACKAGE, WorkshopError

# pyproject.toml also installs this file of the package outside it.
SHARED = {"course/jupyter_server.json": "etc/jupyter/jupyter_server_config.d/kitlib.json"}
TOP_LEVEL = {"kitlib", "pytest_kitlib.py"}
INSTALLERS_OWN = {"INSTALLER", "RECORD", "REQUESTED", "direct_url.json"}


def repack() -> tuple[str, bytes]:
    """The wheel's file name and contents."""
    installed = next(iter(Distribution.discover(name="kitlib", path=[str(PACKAGE.parent)])), None)
    if installed is None or not installed.files:
        raise WorkshopError(f"Nothing records how {PACKAGE} was installed. Install kitlib again.")
    stem = f"kitlib-{installed.version}"
    record = f"{stem}.dist-info/RECORD"
    members = {f"{stem}.data/data/{to}": (PACKAGE / at).read_bytes() for at, to in SHARED.items()}
    for file in installed.files:
        in_package = file.parts[0] in TOP_LEVEL and "__pycache__" not in file.parts
        in_record = file.parts[0] == f"{stem}.dist-info" and file.name not in INSTALLERS_OWN
        if in_package or (in_record and not file.name.startswith("uv_")):
            members[file.as_posix()] = file.read_binary()

    listing = io.StringIO()
    rows = [(name, f"sha256={_hash(data)}", len(data)) for name, data in members.items()]
    csv.writer(listing, lineterminator="\n").writerows([*rows, (record, "", "")])
    members[record] = listing.getvalue().encode()

    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return f"{stem}-py3-none-any.whl", wheel.getvalue()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
