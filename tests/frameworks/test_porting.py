"""Every row of docs/porting.md gives kitlib's result, or the cause that it states."""

import pytest

from tests.frameworks.porting import PAGE, ROWS

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_row(row):
    report = row.check()
    assert (report.passed, set(report.causes)) == (not row.causes, set(row.causes)), report


def test_no_row_is_missed():
    assert len(ROWS) == PAGE.read_text(encoding="utf-8").count("\n| `")
