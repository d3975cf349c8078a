"""A stored result is current or marked stale, in every view of it, and none is lost on the way."""

import json
import shutil

import pytest

import awe_spec
from awe_spec import Selection
from awe_spec.methods import Fitted, Method, register, registry
from awe_spec.methods.few_shot.linear_probe import LinearProbe
from awe_spec.results.rows import read_rows
from awe_spec.tasks.evaluate import Evaluate
from tests.methods.test_rules import BEES
from tests.support.lab import BIRDS, LP
from tests.support.stand_ins import write_image, write_model

LINEAR = {"method": "lp", **LP}
METHODS = ["zero-shot", LINEAR | {"class_text": "both"}]
DESCRIBED = [BIRDS | {"descriptions": "text.json"}]


def describe(lab, word):
    (lab.root / "text.json").write_text(f'{{"red fox": "{word}", "green frog": "a", "blue jay": "b"}}')


def replace_a_shot(lab, _):
    write_image(lab.shot_path(1, 1), 0, 555)
    awe_spec.splits("study.yaml", accept=["birds"])


CHANGES = {
    "prompts": lambda lab, _: describe(lab, "new"),
    "shots": replace_a_shot,
    "code": lambda _, monkeypatch: monkeypatch.setattr(LinearProbe, "version", 99),
    "settings": lambda lab, _: lab.spec([METHODS[0], METHODS[1] | {"lr": 0.1}], datasets=DESCRIBED),
}


@pytest.fixture
def spec(lab):
    describe(lab, "old")
    lab.run(path := lab.spec(METHODS, datasets=DESCRIBED))
    return path


def marks(lab):
    return {row.method: row.stale for row in read_rows(lab.workspace.results / "study.csv")}


def cells(source):
    table = awe_spec.report(source, kinds=["md"]).tables[0]
    return {line.method: line.entries[0] for line in table.lines}


@pytest.mark.parametrize("kind", CHANGES)
def test_every_view_agrees_on_what_is_stale(tracked_lab, spec, monkeypatch, kind):
    lab = tracked_lab
    old, _ = lab.run(spec, track=True).results
    CHANGES[kind](lab, monkeypatch)

    assert [(each.method, each.stale) for each in awe_spec.status(spec).stale] == [("lp", kind)]
    shown = cells(spec)
    assert shown["lp"].text.startswith("stale") and shown["lp"].numbers["mean"] is None
    assert (shown["zero-shot"].numbers["mean"] is not None, shown["zero-shot"].rank) == (True, 0)
    assert "lp k=2" not in (lab.root / "registry/metrics/study.json").read_text()
    assert list(awe_spec.results_frame(spec).method) == ["zero-shot"]
    with pytest.raises(awe_spec.AweSpecError, match=f"1 stale result of lp .changed: {kind}"):
        awe_spec.compare(spec, ["lp", "zero-shot"])
    verdicts = awe_spec.verify(spec, sample=1, device="cpu")
    assert [each.differences for each in verdicts] == [[f"input differs: {kind}"], []]

    lab.run(spec, only=Selection(methods=["zero-shot"]), track=True)
    assert marks(lab) == {"lp": kind, "zero-shot": ""}
    assert cells(lab.workspace.results / "study.csv")["lp"].text.startswith("stale")
    tags = {(run.data.params["method"], run.data.tags["current"]) for run in lab.mlflow()[1]}
    assert tags == {("lp", "false"), ("zero-shot", "true")}
    traced = awe_spec.lineage(old.run_id)
    assert (traced["result"]["stale"], traced["method"]["lr"]) == (kind, 0.2)

    lab.run(spec)
    assert marks(lab) == {"lp": "", "zero-shot": ""}
    assert json.loads(lab.stored()["study.lock.json"])["earlier"] == {}


def test_new_weights_are_noticed_without_a_run_and_old_ones_bring_the_results_back(lab, spec):
    shutil.copytree(lab.root / "vit", lab.root / "kept")
    write_model(lab.root / "vit", seed=3, quick_gelu=True)
    for source in (spec, lab.workspace.results / "study.csv"):
        assert [each.stale for each in awe_spec.status(source).stale] == ["weights"] * 2
    lab.run(spec, only=Selection(methods=["zero-shot"]))
    shutil.copytree(lab.root / "kept", lab.root / "vit", dirs_exist_ok=True)
    assert [each.method for each in awe_spec.status(spec).current] == ["lp"]


def test_a_photo_that_is_not_yet_accepted_makes_results_stale(lab, spec):
    write_image(lab.root / "birds/images/red_fox/20.png", 0, 9)
    found = awe_spec.status(spec)
    assert [each.stale for each in found.stale] == ["images"] * 2
    assert "--accept" in found.notes[0]


def test_without_the_images_results_are_judged_by_manifests_and_code(lab, spec, monkeypatch):
    earlier = lab.stored()
    replace_a_shot(lab, None)
    lab.run(spec)
    shutil.rmtree(lab.root / "birds")
    found = awe_spec.status(spec)
    assert (len(found.current), found.notes) == (2, [])
    assert len(awe_spec.status(awe_spec.load_spec(spec, ["protocol.max_eval_images=9"])).stale) == 2
    with monkeypatch.context() as upgraded:
        upgraded.setattr(LinearProbe, "version", 99)
        assert [each.stale for each in awe_spec.status(spec).stale] == ["code"]
    for name, content in earlier.items():
        (lab.workspace.results / name).write_bytes(content)
    assert {each.stale for each in awe_spec.status(spec).stale} == {"images"}


def test_a_clone_without_the_weights_says_what_it_could_not_check(lab, spec):
    shutil.rmtree(lab.root / "vit")
    found = awe_spec.status(spec)
    assert len(found.current) == 2 and "could not be checked" in found.notes[0]
    assert [each.stale for each in awe_spec.status(awe_spec.load_spec(spec, ["methods.lp.lr=1"])).stale] == [
        "settings"
    ]


def test_other_hardware_does_not_make_results_stale(lab, monkeypatch):
    monkeypatch.setattr("awe_spec.models.encoders.families.has_fast_bf16", lambda _: False)
    lab.run(spec := lab.spec([LINEAR], precision="auto"))
    monkeypatch.setattr("awe_spec.models.encoders.families.has_fast_bf16", lambda _: True)
    assert len(awe_spec.status(spec).current) == 1


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OSError])
def test_a_stopped_trial_loses_no_row(lab, monkeypatch, stop):
    lab.run(spec := lab.spec(["zero-shot", LINEAR], shots=[1, 2], seeds=[1, 2]))
    before, run = lab.stored(), Evaluate.run

    def stopping(task, context):
        raise stop

    monkeypatch.setattr(Evaluate, "run", stopping)
    with pytest.raises(stop):
        lab.run(awe_spec.load_spec(spec, ["methods.lp.steps=31", "protocol.seeds=1"]))
    monkeypatch.setattr(Evaluate, "run", run)
    rows = read_rows(lab.workspace.results / "study.csv")
    assert sorted(row.stale for row in rows) == ["", *["not in the spec"] * 2, *["settings"] * 2]
    assert len(awe_spec.status(spec).current) == 5
    assert awe_spec.verify(rows[0].run_id, device="cpu")[0].matches
    lab.run(spec, only=Selection(methods=["zero-shot"]))
    assert lab.stored() == before


def test_one_backbone_at_another_precision_leaves_the_others_results(lab):
    spec = lab.spec([LINEAR], precision="bf16")
    spec.write_text(spec.read_text().replace('"local-dir:vit"', '"local-dir:vit", "local-dir:resnet"'))
    lab.run(spec)
    lab.run(awe_spec.load_spec(spec, ["protocol.precision=fp32"]), only=Selection(["local-dir:vit"]))
    rows = read_rows(lab.workspace.results / "study.csv")
    assert [(row.backbone, row.stale) for row in rows] == [
        ("local-dir:resnet", "precision"),
        ("local-dir:vit", ""),
    ]


def test_a_stale_part_withholds_the_average(lab):
    lab.run(spec := lab.spec(["zero-shot", LINEAR], datasets=[BIRDS, BEES]))
    write_image(lab.root / "bees/images/red_fox/20.png", 0, 9)
    average, birds, _ = awe_spec.report(spec, kinds=["md"]).tables
    assert all(line.entries[0].numbers["mean"] is None for line in average.lines)
    assert all(line.entries[0].numbers["mean"] is not None for line in birds.lines)


def test_verify_fails_on_cells_without_a_result(lab, cli):
    lab.run(spec := lab.spec(["zero-shot", LINEAR], seeds=[1, 2, 3]), only=Selection(methods=["zero-shot"]))
    status, printed = cli("verify", spec, "--device", "cpu")
    assert status == 1 and "3 cells have no result" in printed and "match    " in printed


def test_a_missing_plugin_blocks_only_its_own_results(lab, monkeypatch):
    monkeypatch.setattr(registry, "_methods", dict(registry._methods))

    @register("outside")
    class Outside(Method):
        def fit(self, given):
            return Fitted({"weight": given.zero_shot_head})

    ours, theirs = lab.run(lab.spec([LINEAR, "outside"])).results
    del registry._methods["outside"]
    assert awe_spec.verify(ours.run_id, device="cpu")[0].matches
    assert lab.checkpoint(ours).classes
    with pytest.raises(awe_spec.AweSpecError, match=f"outside came from the plug-in {__name__}"):
        awe_spec.verify(theirs.run_id, device="cpu")
    assert len(awe_spec.status(lab.workspace.results / "study.csv").current) == 2
