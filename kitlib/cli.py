"""The `kitlib` command."""

import argparse
from collections.abc import Sequence

import kitlib
from kitlib.devices.doctor import doctor


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kitlib", description="Learn and validate tensor ops.")
    parser.add_argument("--version", action="version", version=f"kitlib {kitlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("doctor", help="show versions and devices, and why there is no GPU")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    _parser().parse_args(argv)
    text, healthy = doctor(kitlib.__version__)
    print(text)
    return 0 if healthy else 1
