"""No command destroys another spec's results or a user's file, or writes where it should not."""

import csv
import io
import os
import shutil

import pytest

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.results.rows import csv_text
from tests.support.lab import LP, Lab

LINEAR = {"method": "lp", **LP}


def test_two_specs_of_one_name_do_not_share_results(lab):
    lab.run(first := lab.spec(["zero-shot"]))
    before, second = lab.stored(), lab.root / "other.yaml"
    second.write_text(first.read_text().replace("zero-shot", "frolic"))
    for command in (lab.run, awe_spec.report, awe_spec.verify):
        with pytest.raises(AweSpecError, match=r"other\.yaml: .* belong to study\.yaml.* another `name`"):
            command(second)
    assert lab.stored() == before
    lab.run(first.rename(lab.root / "moved.yaml"))


def test_a_report_replaces_only_its_own_files(lab):
    lab.run(spec := lab.spec([LINEAR]))
    (page := lab.root / "site/index.html").parent.mkdir()
    page.write_text("mine")
    with pytest.raises(AweSpecError, match=r"would replace index\.html"):
        awe_spec.report(spec, kinds=["md", "html"], out=page.parent)
    assert [(each.name, each.read_text()) for each in page.parent.iterdir()] == [("index.html", "mine")]
    for kind in ("md", "tex"):
        awe_spec.report(spec, kinds=[kind], out=page.parent)
    assert (page.parent / "tables.md").exists()
    (page.parent / "tables.tex").write_text("edited")
    lab.run(lab.spec([LINEAR, "zero-shot"]))
    with pytest.raises(AweSpecError, match=r"tables\.tex"):
        awe_spec.report(spec, kinds=["tex"], out=page.parent)
    awe_spec.report(spec, kinds=["json"], out=page.parent)
    assert sorted(each.name for each in page.parent.glob("[!.]*")) == [
        "index.html",
        "tables.json",
        "tables.tex",
    ]


def test_figures_of_removed_methods_go(lab):
    lab.run(spec := lab.spec([{"method": name, **LP} for name in ("awe-lp", "wise-lp-oracle")]))
    assert len(awe_spec.report(spec, kinds=["svg"]).files) == 3
    (folder := lab.workspace.reports / "study").joinpath("notes.txt").write_text("mine")
    lab.run(lab.spec([LINEAR]))
    awe_spec.report(spec, kinds=["svg"])
    assert sorted(each.name for each in folder.glob("[!.]*")) == ["accuracy.svg", "notes.txt"]


def test_rows_added_by_hand_are_kept_shown_and_not_ranked(lab):
    lab.run(spec := lab.spec(["zero-shot", LINEAR]))
    with (lab.workspace.results / "study.csv").open("a") as file:
        file.write("local-dir:vit,birds,birds,theirs,2,1,99.5,,shots\n")
        file.write("local-dir:vit,cats,cats,theirs,2,1,12.5,,shots\n")
    lab.run(spec)
    table = awe_spec.report(spec).tables[0]
    line = table.lines[-1]
    assert (line.method, line.labels) == ("theirs", "shots, added by hand")
    assert (line.entries[0].text, line.entries[0].rank) == ("99.50", 0)
    assert "theirs on cats are left out" in " ".join(table.notes)
    assert b"12.5" in lab.stored()["study.csv"]


def test_an_edited_accuracy_is_not_shown_as_computed(lab):
    (row,) = lab.run(spec := lab.spec([LINEAR])).results
    path = lab.workspace.results / "study.csv"
    path.write_text(path.read_text().replace(f",{row.accuracy},", ",99.9,"))
    assert awe_spec.report(spec, kinds=["md"]).tables[0].lines[0].entries[0].text.startswith("stale")


def test_an_unreadable_results_file_stops_a_run_before_it_is_replaced(lab):
    lab.run(spec := lab.spec(["zero-shot"]))
    with (lab.workspace.results / "study.csv").open("a") as file:
        file.write("local-dir:vit,birds,birds,theirs,two,1,99.5,,shots\n")
    with pytest.raises(AweSpecError, match=r"study\.csv:3: shots"):
        lab.run(spec)
    assert b"theirs" in lab.stored()["study.csv"]


@pytest.mark.parametrize("name", ["my%20study", "what?", "a b#c"])
def test_mlflow_stays_inside_an_oddly_named_workspace(new_lab, empty_database, tmp_path, name):
    lab = new_lab(name)
    if "%" not in name:  # making a database takes seconds, so only one case does
        shutil.copy(empty_database, lab.root)
    lab.run(lab.spec(["zero-shot"]), track=True)
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert len(Lab(lab.root.rename(tmp_path / "plain")).mlflow()[1]) == 2


def test_a_carriage_return_in_a_name_is_quoted():
    rows = [["a\rb.jpg", "cat"]]
    assert list(csv.reader(io.StringIO(csv_text(rows), newline=""))) == rows


def test_a_read_only_workspace_can_be_planned_reported_on_and_exported(lab, monkeypatch, tmp_path):
    (result,) = lab.run(spec := lab.spec([LINEAR])).results
    for notes in ("hashes", "backbones"):
        shutil.rmtree(lab.workspace.cache / notes)
    before, access = set(lab.root.rglob("*")), os.access
    # Root ignores a folder's mode, so the test says that it is read-only and looks for writes.
    monkeypatch.setattr(
        os, "access", lambda path, mode: str(lab.root) not in str(path) and access(path, mode)
    )
    planned = awe_spec.plan(spec, device="cpu")
    assert (planned.to_run, planned.images_to_embed) == ({}, 0)
    awe_spec.export(result.run_id, tmp_path / "model")
    awe_spec.report(spec, kinds=["md"], out=tmp_path / "report")
    assert set(lab.root.rglob("*")) == before
