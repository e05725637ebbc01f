"""The exercises, one file per lesson. Each file lists its own in `EXERCISES`."""
