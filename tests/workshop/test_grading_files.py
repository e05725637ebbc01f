"""Reading what course systems export, and telling whose each file is. Nothing is run here."""

import pytest

from kitlib.workshop.grading import files, pages
from kitlib.workshop.grading.learners import Learner
from kitlib.workshop.grading.marks import collect
from kitlib.workshop.lessons import WorkshopError
from tests.workshop.submissions import cell, of_cells, zipped

WORK = of_cells(cell("conv/shape"))


def as_zip(tmp_path, contents):
    (tmp_path / "class.zip").write_bytes(zipped(contents))
    return tmp_path / "class.zip"


def as_folder(tmp_path, contents):
    for name, data in contents.items():
        (tmp_path / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "class" / name).write_bytes(data)
    return tmp_path / "class"


def counts(source, level=None):
    return {str(s.learner): len(s.notebooks) for s in collect(source, [], level)}


LAYOUTS = {
    "moodle": {
        "Zoe\u0308 A_101_assignsubmission_file_/03 (1).ipynb": "Zoë A (101)",
        "Zoe\u0308 A_102_assignsubmission_file/my work.IPYNB": "Zoë A (102)",
        "Learner B_7_assignsubmission_file_work.ipynb.txt": "Learner B (7)",
    },
    "canvas": {
        "learnera_4821_99012_03-convolution-1.ipynb": "learnera (4821)",
        "learnera_4821_99013_04.ipynb": "learnera (4821)",
        "learnerb_LATE_4822_99020_a_b.ipynb": "learnerb (4822)",
    },
    "blackboard, brightspace": {
        "Week 3_ab12_attempt_2026-03-01-10-20-30_x.ipynb": "ab12",
        "55-901 - Learner C - Mar 1, 2026 1020 AM/x.ipynb": "Learner C (55)",
    },
    "folders": {"all/3/a/x.ipynb": "a", "all/3/a/deep/y.ipynb": "a", "all/3/b b/x.ipynb": "b b"},
    "flat": {
        "a_03-convolution.ipynb": "a",
        "04-padding-arithmetic - a.ipynb": "a",
        "20260001.ipynb": "20260001",
        "03-convolution (1).ipynb": "03-convolution (1)",
    },
    "one learner": {"a/03-convolution.ipynb": "a", "a/04-padding-arithmetic.ipynb": "a"},
}


@pytest.mark.parametrize("pack", [as_zip, as_folder])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_each_notebook_goes_to_its_learner(tmp_path, pack, layout):
    clutter = ["__MACOSX/q/._x.ipynb", "q/.ipynb_checkpoints/x.ipynb", "index.html", "._y.ipynb"]
    names = list(layout.values())
    found = counts(pack(tmp_path, dict.fromkeys([*layout, *clutter], WORK)))
    assert found == {name: names.count(name) for name in names}


@pytest.mark.parametrize("pack", [as_zip, as_folder])
def test_a_learners_bad_file_is_only_a_note(tmp_path, pack):
    nested = WORK
    for name in ("x.ipynb", "1.zip", "2.zip", "3.zip"):
        nested = zipped({name: nested})
    contents = {
        "good.zip": zipped({"course\\x.ipynb": b"\xef\xbb\xbf" + WORK}),
        "cut.zip": zipped({"x.ipynb": WORK})[:-30],
        "escapes.zip": zipped({"../x.ipynb": WORK}),
        "nested.zip": nested,
        "pdf/work.pdf": b"%PDF",
        "damaged.ipynb": WORK[:-9],
        "list.ipynb": b"[1]",
        "deep.ipynb": b"[" * 100_000,
        "other.ipynb": of_cells("print(1)"),
    }
    notes = {
        s.learner.name: " ".join(s.notes()) for s in collect(pack(tmp_path, contents), [], None)
    }
    assert notes.pop("good") == ""
    expected = {
        **dict.fromkeys(["damaged", "list", "deep"], "is damaged"),
        **{"cut": "refused", "escapes": "outside", "nested": "zips deep", "pdf": "No notebook was"},
        "other": "No notebook holds",
    }
    assert notes.keys() == expected.keys()
    assert all(expected[name] in notes[name] for name in notes), notes


@pytest.mark.parametrize("name", ["../a.ipynb", "/a.ipynb", "C:/a.ipynb", "a\\..\\..\\b.txt"])
def test_a_path_outside_the_folder_refuses_the_zip(tmp_path, name):
    with pytest.raises(WorkshopError, match="outside the folder"):
        counts(as_zip(tmp_path, {"b.ipynb": WORK, name: WORK}))


def test_sizes_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ZIP", 3 * files.MB)
    monkeypatch.setattr(files, "MAX_INNER_ZIP", files.MB)
    monkeypatch.setattr(files, "MAX_NOTEBOOK", files.MB)
    large = WORK + b" " * files.MB
    with pytest.raises(WorkshopError, match="more than 3 MB"):
        counts(as_zip(tmp_path, {"a.ipynb": large * 3}))
    small = zipped({"x.ipynb": large[:600_000]})
    contents = {"a.ipynb": large, "b.zip": zipped({"x.ipynb": large}), "c.ipynb": WORK}
    contents["d.zip"] = zipped({"1.zip": small, "2.zip": small})
    a, b, c, d = (s.notes() for s in collect(as_zip(tmp_path, contents), [], None))
    assert ("over 1 MB" in a[0], "than 1 MB" in b[0], c, "than 1 MB" in d[0]) == (1, 1, [], 1)


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_accents_in_a_zip_that_does_not_declare_its_encoding(tmp_path, encoding):
    name = "Zoë".encode(encoding)
    stand_in = "Q" * len(name)
    path = as_zip(tmp_path, {f"{stand_in}.ipynb": WORK})
    path.write_bytes(path.read_bytes().replace(f"{stand_in}.ipynb".encode(), name + b".ipynb"))
    assert counts(path) == {"Zoë": 1}


def test_level_names_the_learners_within_groups(tmp_path):
    source = as_folder(tmp_path, dict.fromkeys(["g1/a.ipynb", "g1/b/x.ipynb", "g2/c.ipynb"], WORK))
    assert counts(source) == {"g1": 2, "g2": 1}
    assert counts(source, level=2) == {"a": 1, "b": 1, "c": 1}


def test_links_are_not_followed(tmp_path):
    source = as_folder(tmp_path, {"a.ipynb": WORK})
    (source / "b.ipynb").symlink_to(source / "a.ipynb")
    (source / "c").symlink_to(source)
    assert [bool(s.notes()) for s in collect(source, [], None)] == [False, True, True]


def test_feedback_files_are_distinct_and_legal_on_every_system():
    names = ["A b", "a/B", "a-b-2", "../..", "?", "CON", "é" * 300]
    paths = list(pages.file_names(map(Learner, names)).values())
    assert len({path.casefold() for path in paths}) == len(names)
    assert all(path.count("/") == 1 and len(path.encode()) < 255 for path in paths)
    assert "feedback/CON.html" not in paths
