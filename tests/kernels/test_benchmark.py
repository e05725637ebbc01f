"""The benchmark works, at toy sizes. Nothing here looks at a time's value."""

import json
import os
import shutil
from unittest import mock

import numpy as np
import pytest

from benchmarks.speed import measure, report, workloads
from benchmarks.speed.__main__ import ROOT, main


@pytest.fixture(autouse=True)
def _own_environment():
    with mock.patch.dict(os.environ):
        yield


def run(folder, *arguments):
    main(["--tiny", "--out", str(folder), *arguments])
    (data,) = folder.glob("*.json")
    return json.loads(data.read_text(encoding="utf-8"))


@pytest.mark.frameworks
def test_every_row_runs_and_agrees_with_its_peers(tmp_path, capsys):
    rows = run(tmp_path)["rows"]
    printed = capsys.readouterr().out
    assert [row["name"] for row in rows] == [row.name for row in workloads.everything(False, True)]
    assert {row["group"] for row in rows} >= set(report.TARGETS["cpu"])
    for row in rows[:-1]:
        assert report.ratio(row) > 0
        assert f"| {row['name']} " in printed
    assert (tmp_path / "cpu.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.frameworks
def test_the_gpu_rows_run_on_the_stand_in(tmp_path, cupy, monkeypatch):
    monkeypatch.setattr(measure, "gpu_model", lambda: "the stand-in")
    monkeypatch.setattr(measure, "torch_device", lambda: "cpu")
    monkeypatch.setattr(report, "plot", lambda run, path: None)
    found = run(tmp_path, "--gpu")
    assert found["device"] == "gpu"
    assert {row["group"] for row in found["rows"]} >= set(report.TARGETS["gpu"])
    assert all(list(row["seconds"]) == ["kitlib", "PyTorch"] for row in found["rows"])


def test_a_different_result_stops_the_run():
    for wrong in (np.float32([1, 2.01]), np.float32([1, np.nan]), np.float32([[1, 2]])):
        with pytest.raises(SystemExit, match=r"row: kitlib .* peer"):
            measure.check("row", "peer", np.float32([1, 2]), wrong)


def made_up(partial=False):
    work = {"group": "conv2d", "flops": 1e9, "bytes": 1e6, "scratch": 65e6}
    rows = [
        {"name": "conv2d a", "seconds": {"kitlib": 0.04, "A": 0.02, "B": 0.01}, **work},
        {"name": "conv2d b", "seconds": {"kitlib": 0.01, "A": 0.04}, **work},
    ]
    about = {"device": "cpu", "hardware": "Abacus", "threads": 2, "clock": "wall time", "load": 0}
    ceilings = {"flops": 2e11, "bytes": 1e10}
    return {**about, "software": [], "partial": partial, "ceilings": ceilings, "rows": rows}


def test_the_summary_compares_with_the_fastest_peer():
    assert list(report.summary(made_up())) == [
        ("conv2d", "1.00×", "1.25×", "yes"),
        ("conv2d, worst dense layer", "4.00×", "2.00×", "**no**"),
        ("most scratch of a convolution", "65 MB", "64 MB", "**no**"),
    ]
    assert report.share(made_up()["rows"][1], made_up()["ceilings"]) == 0.5


def test_write_replaces_one_devices_tables_and_only_from_a_whole_run(tmp_path):
    docs = shutil.copy(ROOT / "docs" / "performance.md", tmp_path / "performance.md")
    before, data = docs.read_text(encoding="utf-8"), tmp_path / "run.json"
    command = ["--load", str(data), "--out", str(tmp_path), "--write"]
    data.write_text(json.dumps(made_up(partial=True)))
    with pytest.raises(SystemExit, match="needs a whole one"):
        main(command, docs)
    assert docs.read_text(encoding="utf-8") == before
    data.write_text(json.dumps(made_up()))
    main(command, docs)
    after = docs.read_text(encoding="utf-8")
    assert "<!-- cpu -->\nAbacus, 2 threads" in after
    assert after.split("<!-- cpu -->")[0] == before.split("<!-- cpu -->")[0]
    assert after.split("<!-- end cpu -->")[1] == before.split("<!-- end cpu -->")[1]
    assert (tmp_path / "performance-cpu.png").exists()


@pytest.mark.parametrize(
    "arguments", [["no such row"], ["("], ["--threads", "0"], ["conv", "--write"]]
)
def test_bad_arguments_stop_it_before_it_runs(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code
