"""Predictions are stored for every result, and every metric is a function of them."""

import csv
import io
import shutil

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics as reference

import awe_spec
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.methods.predictor import Predictor
from awe_spec.planning.planner import make_plan
from awe_spec.results.metrics import METRICS, Metric, summarise
from awe_spec.results.predictions import BYTES_AN_IMAGE, Predictions
from tests.support.lab import FT, LP

METHODS = [{"method": "lp", **LP}, {"method": "constant-lp", "alpha": 1, **LP}, {"method": "ft", **FT}, "tda"]


@pytest.mark.parametrize("classes", [7, 300])
def test_metrics_match_scikit_learn_and_a_plain_loop(classes):
    random = np.random.default_rng(0)
    labels = np.concatenate([np.arange(classes), random.integers(0, classes // 2, 2000)])
    logits = (3 * random.normal(size=(len(labels), classes)) + 6 * np.eye(classes)[labels]).astype(np.float32)
    parts = [Predictions.of(logits[rows], labels[rows], True) for rows in (slice(900), slice(900, None))]
    stored = Predictions.joined(parts)
    found, probabilities, predicted = summarise(stored), softmax(logits.astype(float), 1), logits.argmax(1)
    error, confidence = 0, probabilities.max(1)
    for low in np.arange(15) / 15:
        if (inside := (low < confidence) & (confidence <= low + 1 / 15)).any():
            error += inside.mean() * abs((predicted == labels)[inside].mean() - confidence[inside].mean())
    assert {name: found[name] for name in METRICS} == pytest.approx(
        {
            "accuracy": 100 * reference.accuracy_score(labels, predicted),
            "balanced_accuracy": 100 * reference.balanced_accuracy_score(labels, predicted),
            "top5": 100 * reference.top_k_accuracy_score(labels, logits, k=5),
            "nll": reference.log_loss(labels, probabilities),
            "ece": 100 * error,
        },
        abs=1e-3,
    )
    matrix = reference.confusion_matrix(labels, predicted)
    assert found["confusion"] == [[*pair, matrix[*pair]] for pair in np.argwhere(matrix).tolist()]
    assert sum(each.nbytes for each in stored.arrays().values()) <= BYTES_AN_IMAGE * len(labels)


def test_a_tie_goes_to_the_earlier_class():
    stored = Predictions.of(np.zeros((2, 2), np.float32), np.array([0, 1]), True)
    assert (stored.top_classes.tolist(), stored.correct.tolist()) == ([[0, 1]] * 2, [True, False])


def test_the_command_gives_what_the_model_says_without_running_it(lab, cli, monkeypatch):
    rows = lab.results(METHODS)
    paths, names = lab.test_images()
    model = lab.checkpoint(result := rows["ft", 2, 1])
    best = model.probabilities(paths).max(-1)
    monkeypatch.delattr(Predictor, "logits_along")
    status, printed = cli("predictions", result.run_id[:8])
    table = {row["path"]: row for row in csv.DictReader(io.StringIO(printed))}
    assert (
        status == 0 and printed.startswith("path,label,prediction,confidence\n") and len(table) == len(paths)
    )
    for path, name, label, confidence in zip(paths, names, best.indices, best.values.tolist(), strict=True):
        row = table[str(path)]
        assert (row["label"], row["prediction"]) == (name, model.classes[label])
        assert float(row["confidence"]) == pytest.approx(confidence, abs=1e-4)
    labels_only = rows["tda", 0, 1]
    assert (labels_only.ece, labels_only.nll, labels_only.scores) == (None, None, {})
    assert cli("predictions", labels_only.run_id)[1].splitlines()[1].endswith(",")
    assert (rows["lp", 2, 1].trained_parameters, labels_only.trained_parameters) == (3 * 16 + 3, 0)


def test_they_are_stored_once_travel_in_bundles_and_come_back_when_lost(lab):
    same, _, row, _ = lab.run(spec := lab.spec(METHODS, keep_checkpoints=False), bundle=True).results
    first, second = (lab.workspace.tasks / f"{each.evaluation}.safetensors" for each in (same, row))
    assert first.samefile(second)
    expected = awe_spec.predictions(row.run_id, device="cpu")
    shutil.rmtree(lab.workspace.cache)
    assert awe_spec.predictions(row.run_id, device="cpu").equals(expected)
    assert not list(lab.workspace.tasks.glob("*"))
    shutil.rmtree(lab.workspace.bundles)
    assert awe_spec.predictions(row.run_id, device="cpu", progress=False).equals(expected)
    lab.run(spec)
    awe_spec.clean()
    assert second.is_file()


def test_a_new_metric_runs_no_model(lab, monkeypatch):
    lab.run(spec := lab.spec(METHODS[:1]))
    monkeypatch.setitem(METRICS, "images", Metric("Images", lambda predictions: len(predictions.labels)))
    monkeypatch.delattr(Predictor, "logits_along")
    assert lab.run(spec).results[0].scores["images"] == 30


def test_the_predictions_of_table4_take_about_a_gigabyte(tmp_path, pytestconfig):
    spec = awe_spec.load_spec(pytestconfig.rootpath / "specs/table4.yaml")
    cells = make_plan(open_inputs(spec, awe_spec.Workspace(tmp_path), torch.device("cpu"), fetch=False)).cells

    def bytes_an_image(classes):
        stored = Predictions.of(np.zeros((1, classes), np.float32), np.zeros(1, int), True)
        return sum(each.nbytes for each in stored.arrays().values())

    assert (
        sum(len(cell.eval_set.test) * bytes_an_image(len(cell.eval_set.classes)) for cell in cells) < 1.15e9
    )
