"""Which devices exist, and where arrays live. The only code that imports CuPy."""
