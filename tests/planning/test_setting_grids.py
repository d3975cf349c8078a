"""Grids of settings: a row for each combination, or one row that `select` chooses."""

import shutil
from statistics import fmean

import pytest
import torch
import torch.nn.functional as F

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.data.shot_folds import shot_folds
from awe_spec.methods import Images
from tests.support.lab import LP

RATES = [1e-5, 0.2]


def test_each_combination_is_the_plain_method_and_shares_its_work(lab):
    plain = lab.results([{"method": "lp", "name": str(lr), "lr": lr, **LP} for lr in RATES])
    spec = lab.spec([{"method": "constant-lp", "grid": {"lr": RATES, "alpha": [0.5, 1]}, **LP}], name="grid")
    assert lab.to_run(spec)["train"] == 0
    rows = {row.method: row for row in lab.run(spec).results}
    assert len(rows) == 4
    assert all(
        rows[f"constant-lp lr={lr} alpha=1.0"].predictions == plain[str(lr), 2, 1].predictions for lr in RATES
    )
    assert len(lab.run(spec, only=awe_spec.Selection(methods=["constant-lp"])).results) == 4
    assert "sensitivity-constant-lp.svg" in [file.name for file in awe_spec.report(spec, kinds=["svg"]).files]
    assert awe_spec.verify(rows["constant-lp lr=0.2 alpha=0.5"].run_id, device="cpu")[0].matches


def test_val_picks_the_best_on_the_validation_set(lab):
    grid = {"method": "lp", "grid": {"lr": RATES}, **LP}
    spec = lab.spec([grid, grid | {"name": "tuned", "select": "val"}], shots=[4])
    rows, val = {row.method: row for row in lab.run(spec).results}, lab.inputs(spec).datasets["birds"].val
    scores = {
        f"lr={lr}": (
            lab.checkpoint(rows[f"lp lr={lr}"]).logits(val.files).argmax(-1) == torch.tensor(val.labels)
        )
        .float()
        .mean()
        for lr in RATES
    }
    tuned = rows["tuned"]
    assert scores["lr=0.2"] > scores["lr=1e-05"]
    assert (tuned.chosen, tuned.labels_used, tuned.settings) == ("lr=0.2", "shots+val", {"lr": 0.2})
    assert (tuned.checkpoint, tuned.accuracy) == (rows["lp lr=0.2"].checkpoint, rows["lp lr=0.2"].accuracy)
    assert tuned.metrics["held_out_accuracy"] == pytest.approx(100 * float(scores["lr=0.2"]), abs=1e-3)
    assert lab.checkpoint(tuned).method.lr == awe_spec.lineage(tuned.run_id)["method"]["lr"] == 0.2
    table = awe_spec.predictions(tuned.run_id)
    assert 100 * (table.label == table.prediction).mean() == pytest.approx(tuned.accuracy, abs=1e-3)
    assert awe_spec.report(spec, kinds=["md"]).tables[-1].lines[0].entries[0].text == "lr=0.2 (1)"
    assert awe_spec.verify(tuned.run_id, device="cpu")[0].matches
    assert len(awe_spec.status(lab.workspace.results / "study.csv").current) == 3


def test_shots_cross_validates_as_a_plain_loop_does(lab):
    entry = {"method": "tip-adapter", "sharpness": 5, "grid": {"cache_weight": [0.01, 30]}, "select": "shots"}
    (row,) = lab.run(spec := lab.spec([entry], shots=[4])).results
    _, given, _ = lab.given({"method": "lp"}, shots=4, name="reference")
    shots = lab.inputs(spec).datasets["birds"].shots(1, 4)
    features, labels = Images(shots.files, lab.plan(spec).sources[0]).features(), torch.tensor(shots.labels)
    assert {use for task in lab.plan(spec).tasks for use in task.facts()}.isdisjoint({"validation set"})
    model = lab.checkpoint(row)
    assert (row.labels_used, model.method.cache_weight) == ("shots", row.settings["cache_weight"])

    def held_out_accuracy(weight):
        right = []
        for fold in range(4):
            held = torch.arange(12) // 3 == fold
            cache = (5 * (features[held] @ features[~held].T - 1)).exp() @ F.one_hot(labels[~held]).float()
            logits = features[held] @ given.zero_shot_head.T + weight * cache
            right += (logits.argmax(-1) == labels[held]).tolist()
        return 100 * fmean(right)

    by_weight = {weight: held_out_accuracy(weight) for weight in (0.01, 30)}
    assert len(set(by_weight.values())) == 2
    assert row.metrics["held_out_accuracy"] == pytest.approx(max(by_weight.values()), abs=1e-3)
    assert by_weight[row.settings["cache_weight"]] == max(by_weight.values())


@pytest.mark.parametrize("k", [2, 3, 6])
def test_folds_hold_out_each_shot_once(lab, k):
    dataset = lab.inputs(lab.spec(["lp"], shots=k)).datasets["birds"]
    whole, folds = sorted(dataset.shots(1, k).files), shot_folds(dataset, k)
    assert sorted(file for fold in folds for file in fold.held_out(1).files) == whole
    assert all(sorted([*fold.shots(1, fold.depth).files, *fold.held_out(1).files]) == whole for fold in folds)


def test_a_rule_for_alpha_is_applied_within_each_fold_and_logged(tracked_lab):
    lab, entry = tracked_lab, {"method": "awe-lp", "grid": {"lr": RATES}, "select": "shots", **LP}
    (row,) = lab.run(spec := lab.spec([entry], shots=[4]), track=True).results
    assert (row.labels_used, row.alpha_source) == ("shots", "held-out-shots")
    assert any(run.data.params.get("lr") == str(row.settings["lr"]) for run in lab.mlflow()[1])
    shutil.rmtree(lab.root / "birds/images")
    assert len(awe_spec.status(spec).current) == 1
    lab.spec([entry | {"grid": {"lr": [*RATES, 0.1]}}], shots=[4])
    assert len(awe_spec.status(spec).stale) == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"grid": {"rl": [1]}}, "cannot vary 'rl'"),
        ({"grid": {"lr": [1]}, "lr": 2}, "both in the grid and beside"),
        ({"grid": {"lr": [1, 1.0]}}, "a value twice"),
        ({"grid": {"lr": [-1]}}, "lr: input should be greater"),
        ({"grid": {"lr": list(range(1, 50)), "steps": list(range(1, 50))}}, "over the limit"),
        ({"select": "val"}, "`grid` needs settings"),
        ({"grid": {"lr": [1]}, "select": "test"}, "'shots' or 'val'"),
        ({"grid": {"lr": [1]}, "select": "shots", "shots": 1}, "with 1 shot"),
        ({"method": "coop", "grid": {"class_specific": [False, True]}, "select": "val"}, "only some"),
        ({"method": "tda", "grid": {"sharpness": [1]}, "select": "val"}, "labels only the test images"),
    ],
)
def test_mistakes(lab, entry, message):
    with pytest.raises(AweSpecError, match=message):
        awe_spec.load_spec(lab.spec([{"method": "lp"} | entry]))


def test_the_trainings_of_folds_are_not_counted_as_a_loss_from_sharing(lab):
    spec = lab.spec([{"method": "lp", "steps": 2, "grid": {"lr": [0.1, 0.2]}, "select": "shots"}], shots=[4])
    planned = awe_spec.plan(spec, lab.workspace, device="cpu")
    assert planned.trainings_unshared == planned.trainings["lp"] > 2
