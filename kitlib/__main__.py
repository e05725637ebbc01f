"""`python -m kitlib`, for when the `kitlib` command is not on the PATH."""

from kitlib.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
