"""scripts/record.py stores outputs that nbval accepts, repeatably, and loses nothing."""

import json

import pytest

from tests.notebooks.stored import faults

STILL = """
import ipywidgets, os, time
import matplotlib.pyplot as plt
class Still(ipywidgets.IntSlider):
    def _repr_mimebundle_(self, **kwargs):
        return {**super()._repr_mimebundle_(**kwargs), "image/png": "AAAA"}
Still()
"""


@pytest.mark.exhaustive
def test_recording_is_clean_repeatable_and_accepted_by_nbval(copy):
    path = copy.write(
        "a",
        STILL,
        "print('10%\\r50%\\ré', flush=True); time.sleep(0.3); print(os.environ['KITLIB_DEVICE'])",
        "plt.plot([1, 2]); plt.show()",
        "_ = ipywidgets.interact(lambda n: print(n), n=(0, 4))",
        kitlib={"runs_ops": False},
        kernelspec={"name": "absent", "display_name": "Absent"},
    )
    notebook = json.loads(path.read_bytes())
    del notebook["cells"][0]["id"]
    path.write_text(json.dumps(notebook))

    assert "a.ipynb: recorded" in copy.record().stdout
    first = path.read_bytes()
    assert list(faults(path)) == []
    recorded = json.loads(first)
    still, text, plot, _ = recorded["cells"]
    assert set(still["outputs"][0]["data"]) == {"text/plain", "image/png"}
    assert [output["text"] for output in text["outputs"]] == [["é\n", "cpu\n"]]
    assert (text["id"], text["metadata"]) == (notebook["cells"][1]["id"], {})
    assert "image/png" in plot["outputs"][0]["data"]
    assert recorded["metadata"]["kitlib"] == {"runs_ops": False}

    assert "a.ipynb: unchanged" in copy.record(path).stdout
    assert path.read_bytes() == first
    report, failed = copy.nbval(path, "-k", "not stand-in")
    assert not failed, report
    assert "5 passed" in report


@pytest.mark.exhaustive
def test_nbval_compares_a_folded_answer_and_a_figures_words(copy):
    path = copy.write(
        "a",
        "print(6 * 7)",
        "import kitlib as kl, numpy as np\nkl.views.plot({'noise': np.random.random(5)})",
        kitlib={"runs_ops": False},
    )
    notebook = json.loads(path.read_bytes())
    question = {"cell_type": "markdown", "id": "q", "metadata": {}, "source": "**Predict:** 6 × 7"}
    notebook["cells"].insert(0, question)
    path.write_text(json.dumps(notebook))
    copy.record()
    text = path.read_text(encoding="utf-8")
    assert text.count('"outputs_hidden": true') == 1
    report, failed = copy.nbval(path, "-k", "not stand-in")
    assert not failed, report

    changed = text.replace('"42\\n"', '"41\\n"').replace("(5 values)", "(6 values)")
    path.write_text(changed, encoding="utf-8")
    assert "2 failed" in copy.nbval(path, "-k", "not stand-in")[0]


def test_a_failure_leaves_the_file_alone_and_spares_the_rest(copy):
    bad, good = copy.write("bad", "print(1)", "1 / 0"), copy.write("good", "print(1)")
    junk = bad.with_name("junk.ipynb")
    junk.write_text("not a notebook")
    before = bad.read_bytes()
    done = copy.record(bad, junk, "absent.ipynb", good)
    assert done.returncode == 1
    assert done.stdout.count("failed, and left as it was") == 3
    assert "ZeroDivisionError" in done.stdout
    assert bad.read_bytes() == before
    assert list(faults(good)) == []
    assert set(bad.parent.iterdir()) == {bad, good, junk}
