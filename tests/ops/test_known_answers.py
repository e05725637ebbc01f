"""Small cases with TensorFlow 2.22's answers: the classic ones, and those that ports get wrong."""

import builtins
import json
from pathlib import Path

import numpy as np
import pytest

from kitlib.graph.op import each
from tests.helpers import run_on

pytestmark = pytest.mark.usefixtures("both_paths")

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def decode(value):
    if not isinstance(value, dict):
        return value
    numbers = [float(n) if isinstance(n, str) else n for n in value["values"]]
    return np.array(numbers, value["dtype"]).reshape(value["shape"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['op']}: {case['name']}")
def test_known_answer(case, device):
    args = [decode(value) for value in case["args"]]
    if "raises" in case:
        with pytest.raises(getattr(builtins, case["raises"])):
            run_on(device, case["op"], *args, **case["kwargs"])
        return
    results = each(run_on(device, case["op"], *args, **case["kwargs"]))
    for got, expected in zip(results, map(decode, case["outputs"]), strict=True):
        tolerance = case["tolerance"]
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
