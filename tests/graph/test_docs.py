"""The manual's examples run, and the reference says what the code does."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import kitlib as kl
from kitlib.graph import dtypes

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "reference.md").read_text(encoding="utf-8")
ELEMENTWISE = REFERENCE.split("## Elementwise")[1].split("\n## ")[0]
NAMES = [name for name in kl.__all__ if callable(vars(kl).get(name))]  # not the lazy ones
NAMES = [name for name in NAMES if name not in ("Tensor", "DeviceError")]
NAMES += [f"{part}.{name}" for part in ("shapes", "layers") for name in getattr(kl, part).__all__]


@pytest.mark.parametrize("page", ["reference.md", "graphs.md", "devices.md"])
def test_examples(page):
    text = (DOCS / page).read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_the_plugins_example(kitlib_device, kitlib_mode):
    (source,) = re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL)
    exec(source, names := {"kl": kl})
    names["test_relu"](kitlib_device, kitlib_mode)


@pytest.mark.parametrize("name", NAMES)
def test_signatures(name):
    parameters = inspect.signature(attrgetter(name)(kl)).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    text = re.sub(r"<function (\w+) at \w+>", r"\1", str(bare)).replace("'", '"')
    assert f"`{name}{text}`" in REFERENCE


@pytest.mark.parametrize(("ops", "words"), re.findall(r"^\| (`.*?) \| (.*?) \|", ELEMENTWISE, re.M))
def test_elementwise_dtypes(ops, words):
    listed = {name for word in words.split(", ") for name in getattr(dtypes, word.upper(), [word])}
    for name, parameters in re.findall(r"`(\w+)\((.*?)\)`", ops):
        for dtype in dtypes.ANY:
            operands = [np.ones(1, dtypes.as_dtype(dtype))] * len(parameters.split())
            if dtype in listed:
                assert getattr(kl, name)(*operands).shape == (1,)
            else:
                with pytest.raises(TypeError):
                    getattr(kl, name)(*operands)
