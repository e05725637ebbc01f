"""Test an implementation of an op, and name its mistake."""

from kitlib.validate.api import check, check_gradient, diagnose
from kitlib.validate.assertions import assert_all_close, assert_reproducible

__all__ = ["assert_all_close", "assert_reproducible", "check", "check_gradient", "diagnose"]
