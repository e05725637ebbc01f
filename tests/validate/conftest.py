import os
import zlib

import pytest


@pytest.fixture(params=os.environ.get("KITLIB_TEST_SEEDS", "0").split(","))
def seed(request):
    """Each test's own fixed seed. KITLIB_TEST_SEEDS=1,2,3 repeats the tests with others."""
    return int(request.param) * 20 + zlib.crc32(request.node.nodeid.encode()) % 20
