"""Parts of a spec, run apart, add up to the whole and never mix with unlike results."""

import shutil

import pytest
import torch

import awe_spec
from awe_spec import Selection
from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.methods.few_shot.linear_probe import LinearProbe
from awe_spec.results.rows import read_rows
from awe_spec.tasks.evaluate import Evaluate
from awe_spec.tracking.mlflow_view import MlflowView
from tests.methods.test_rules import BEES
from tests.support.lab import BIRDS, FT, LP

AWE, LINEAR = {"method": "awe-lp", **LP}, {"method": "lp", **LP}


def stored(lab):
    """The current rows."""
    rows = read_rows(lab.workspace.results / "study.csv")
    return [(row.method, row.shots, row.seed) for row in rows if not row.stale]


def test_cells_that_borrow_wait_for_the_whole(lab):
    spec = lab.spec([AWE, {"method": "population-lp", **LP}], datasets=[BIRDS, BEES], shots=[1, 2])
    assert [(row.method, row.shots) for row in lab.run(spec, only=Selection(datasets=["birds"])).results] == [
        ("awe-lp", 2)
    ]
    lab.run(spec)
    whole = lab.stored()
    lab.run(spec, only=Selection(datasets=["birds"]))
    assert lab.stored() == whole
    assert [each.matches for each in awe_spec.verify(spec, device="cpu")] == [True] * 8


def test_a_dataset_cannot_borrow_from_a_copy_of_itself(lab):
    with pytest.raises(DataError, match="birds and again share images"):
        lab.results([AWE], datasets=[BIRDS, BIRDS | {"name": "again"}], shots=1)


def test_a_slice_keeps_the_rows_that_still_hold(lab):
    lab.run(lab.spec([AWE, LINEAR]))
    lab.run(
        lab.spec([AWE | {"lr": 0.1}, LINEAR, "zero-shot"], shots=[2, 4], seeds=[1, 2]),
        only=Selection(methods=["zero-shot"]),
    )
    assert stored(lab) == [("lp", 2, 1), ("zero-shot", 0, 0)]


def test_a_slice_outdates_rows_made_from_other_text(lab):
    spec = lab.spec(
        [LINEAR | {"class_text": "both"}], datasets=[BIRDS | {"descriptions": "text.json"}], seeds=[1, 2]
    )
    for word, only in (("old", Selection()), ("new", Selection(seeds=[2]))):
        (lab.root / "text.json").write_text(f'{{"red fox": "{word}", "green frog": "a", "blue jay": "b"}}')
        lab.run(spec, only=only)
    assert stored(lab) == [("lp", 2, 2)]


def test_a_stopped_run_can_be_reported_on(lab, monkeypatch):
    run = Evaluate.run
    monkeypatch.setattr(
        Evaluate, "run", lambda task, context: run(task, context) if task.fit.seed < 2 else exit()
    )
    with pytest.raises(SystemExit):
        lab.run(spec := lab.spec([LINEAR], seeds=[1, 2]))
    assert awe_spec.report(spec, kinds=["md"]).tables[0].lines[0].entries[0].text.endswith("(1/2)")


def test_mlflow_failing_midway_does_not_stop_the_work(tracked_lab, monkeypatch):
    def down(*_):
        raise AweSpecError("The server is down.")

    monkeypatch.setattr(MlflowView, "log", down)
    with pytest.raises(AweSpecError, match="server is down"):
        tracked_lab.run(tracked_lab.spec([LINEAR], seeds=[1, 2]), track=True)
    assert len(stored(tracked_lab)) == 2


def test_unkept_checkpoints_do_not_linger_in_mlflow(tracked_lab):
    methods = [{"method": name, **FT} for name in ("ft", "wise-ft-oracle")]
    tracked_lab.run(tracked_lab.spec(methods, keep_checkpoints=False), track=True)
    assert not list(tracked_lab.root.glob("mlartifacts/**/*.safetensors"))


def test_a_checkpoint_retrained_to_other_bits_is_scored_again(lab, monkeypatch):
    methods = [{"method": name, **FT} for name in ("ft", "awe-ft")]
    before = lab.results(methods, keep_checkpoints=False)["ft", 2, 1]
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)  # stands for other hardware
    after = lab.results([*methods, "zero-shot"])
    assert before.predictions != after["ft", 2, 1].predictions == after["zero-shot", 0, 0].predictions
    assert after["awe-ft", 2, 1].predictions == after["zero-shot", 0, 0].predictions


def test_a_slice_outdates_rows_made_by_other_code(lab, monkeypatch):
    lab.run(spec := lab.spec([LINEAR, "zero-shot"], datasets=[BIRDS, BEES]))
    monkeypatch.setattr(LinearProbe, "version", 99)
    lab.run(spec, only=Selection(datasets=["birds"]))
    assert sorted(stored(lab)) == [("lp", 2, 1), ("zero-shot", 0, 0), ("zero-shot", 0, 0)]


def test_a_slice_at_another_precision_is_refused(lab, monkeypatch):
    monkeypatch.setattr("awe_spec.models.encoders.families.has_fast_bf16", lambda _: False)
    lab.run(spec := lab.spec([LINEAR, "zero-shot"], precision="auto"))
    monkeypatch.setattr("awe_spec.models.encoders.families.has_fast_bf16", lambda _: True)
    with pytest.raises(AweSpecError, match=r"--set protocol\.precision=fp32"):
        lab.run(spec, only=Selection(methods=["lp"]))
    lab.run(awe_spec.load_spec(spec, ["protocol.precision=fp32"]), only=Selection(methods=["lp"]))
    assert len(stored(lab)) == 2


def test_a_cell_that_fails_now_keeps_its_earlier_result(lab, monkeypatch):
    lab.run(spec := lab.spec([LINEAR, "zero-shot"]))
    before = lab.stored()
    shutil.rmtree(lab.workspace.cache)
    monkeypatch.setattr(LinearProbe, "_train", lambda *_: 1 / 0)
    assert len(lab.run(spec, may_fail=True).failures) == 1
    assert lab.stored() == before
