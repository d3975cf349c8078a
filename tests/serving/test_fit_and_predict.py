import base64
import csv
import io
import json
import shutil
from pathlib import Path

import pandas
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from sklearn.model_selection import cross_val_score

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.data.images import ImageFile
from awe_spec.methods.few_shot.fine_tune import FineTune
from awe_spec.methods.few_shot.gda_plus import GdaPlus
from awe_spec.methods.predictor import Predictor
from awe_spec.photos.folds import held_out_folds
from awe_spec.serving.assessment import Assessment, best_temperature
from tests.support.lab import FT, LP
from tests.support.quick import quick
from tests.support.stand_ins import CLASSES

QUICK = {"method": "calibrated-lp", **LP}


def fit(lab, folder="birds/images", classes=(), **options):
    options = awe_spec.FitOptions(
        **{"backbone": "local-dir:vit", "method": QUICK, "progress": False} | options
    )
    return awe_spec.fit(folder, "model", classes=classes, options=options, track=False)


@pytest.mark.parametrize("kept", [(1, 1, 1), (1, 2, 20)])
def test_the_default_takes_classes_of_one_photo(lab, kept):
    folders = sorted(lab.root.glob("birds/images/*/"))
    for folder, count in zip(folders, kept, strict=True):
        for path in sorted(folder.iterdir())[count:]:
            path.unlink()
    classifier = fit(lab, method=None).classifier
    probabilities = classifier.probabilities([min(folder.iterdir()) for folder in folders])
    assert sorted(probabilities.argmax(-1).tolist()) == [0, 1, 2]


def test_from_a_folder_to_predictions(tracked_lab, cli):
    lab = tracked_lab
    for path in sorted(lab.root.glob("birds/images/red_fox/*"))[5:]:
        path.unlink()
    status, printed = cli("fit", "birds/images", "--out", "model", "--backbone", "local-dir:vit")
    assert status == 0
    assert (
        "gda-plus (frozen features)" in printed
        and "53 photos" in printed
        and "Gain over the class names alone: +" in printed
    )
    (run,) = lab.mlflow("fit")[1]
    assert f"Held-out accuracy: {run.data.metrics['accuracy']:.1f}%" in printed

    (lab.root / "model").rename(lab.root / "shipped")
    for name in ("vit", ".awe-spec"):
        shutil.rmtree(lab.root / name)
    (lab.root / "bees/images/red_fox/broken.jpg").write_bytes(b"x")
    done = lab.shell(
        "awe-spec", "predict", "shipped", "bees/images", "absent.png", check=False, HF_HUB_OFFLINE="1"
    )
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert (done.returncode, len(rows), list(rows[0])) == (
        1,
        72,
        ["path", "label", "confidence", "unfamiliar"],
    )
    assert "broken.jpg: not a readable" in done.stderr and "absent.png: cannot be read" in done.stderr
    assert sum(row["label"] in row["path"] for row in rows) > 0.6 * 72
    status, printed = cli("predict", "shipped", rows[0]["path"], "--top-k", "5", "--format", "json")
    assert (status, sum(each["confidence"] for each in json.loads(printed))) == (
        0,
        pytest.approx(1, abs=1e-3),
    )


@pytest.mark.parametrize(("spoilt", "kept"), [(GdaPlus, "calibrated-ft"), (FineTune, "gda-plus")])
def test_spare_time_buys_a_larger_backbone_and_fine_tuning_where_that_is_better(
    lab, monkeypatch, spoilt, kept
):
    usual, larger = "local-dir:vit", "local-dir:resnet+local-dir:vit"
    settings = {"_MIN_STEPS": 2, "_PASSES": 1, "DEFAULT_BACKBONE": usual, "LARGER_BACKBONE": larger}
    for name, value in settings.items():
        monkeypatch.setattr(f"awe_spec.photos.choosing.{name}", value)
    assert fit(lab, method=None, minutes=0.01, backbone=usual).classifier.provenance["backbone"] == usual
    along = Predictor.logits_along

    def logits_along(predictor, *arguments):
        """One method is always wrong and the other always right."""
        for logits in along(predictor, *arguments):
            truth = torch.tensor(
                [sorted(CLASSES).index(Path(file.path).parent.name) for file in arguments[0]]
            )
            yield logits + (-1e3 if isinstance(predictor.method, spoilt) else 1e3) * torch.eye(3)[truth]

    monkeypatch.setattr(Predictor, "logits_along", logits_along)
    outcome = fit(lab, method=None, minutes=60, backbone=usual)
    assert outcome.method == kept
    assert outcome.classifier.provenance["backbone"] == (larger if kept == "gda-plus" else usual)


def test_without_labels(lab):
    with pytest.raises(AweSpecError, match=r"class folders .*Leave out --classes"):
        fit(lab, classes=["fox", "Frogs", "jay"], method=None)
    for month, folder in enumerate(sorted(lab.root.glob("birds/images/*")), 1):
        folder.rename(folder.with_name(f"2026-0{month}"))
    outcome = fit(lab, classes=["fox", "frog", "jay"], method=None)
    assert (outcome.method, outcome.assessment, awe_spec.load_model("model").classes) == (
        "frolic-plus",
        None,
        ["fox", "frog", "jay"],
    )


def test_a_ready_made_test_folder_is_never_trained_on(lab, caplog):
    shutil.copytree(lab.root / "birds/images", lab.root / "made/train")
    shutil.copytree(lab.root / "bees/images", lab.root / "made/test")
    outcome = fit(lab, "made")
    assert sum(outcome.classifier.provenance["photos"].values()) == 72
    right = [each.guesses[0][0] in each.path for each in awe_spec.predict("model", "made/test")]
    assert outcome.assessment.accuracy == pytest.approx(100 * sum(right) / 72)
    shutil.copy(lab.root / "made/train/red_fox/00.png", lab.root / "made/test/red_fox/again.png")
    Image.open(lab.root / "made/train/red_fox/01.png").save(lab.root / "made/test/red_fox/again.bmp")
    assert fit(lab, "made").classifier.provenance["photos"]["red_fox"] == 22
    assert "Training without 2 copies" in caplog.text


def test_folds_hold_each_photo_out_once_and_every_class_is_in_both_halves():
    by_class = [
        [ImageFile(f"{label}/{n}", f"{label}{n}") for n in range(size)]
        for label, size in enumerate([40, 5, 1])
    ]
    folds = held_out_folds(["a", "b", "c"], by_class, 4)
    assert sorted(file for fold in folds for file in fold.test.files) == sorted(by_class[0] + by_class[1])
    for fold in folds:
        half, rest = fold.divide(1, fold.depth, fold.depth // 2)
        assert sorted([*half.files, *rest.files, *fold.test.files]) == sorted(
            file for files in by_class for file in files
        )
        assert (set(half.labels), set(rest.labels)) == ({0, 1, 2}, {0, 1})


def test_the_interval_and_the_temperature():
    torch.manual_seed(0)
    true = 2 * torch.randn(4000, 5)
    labels = torch.multinomial(true.softmax(-1), 1)[:, 0]
    assert best_temperature(4 * true, labels) == pytest.approx(4, rel=0.1)
    assert (true[:20] / best_temperature(true[:20], true[:20].argmax(-1))).softmax(-1).amax(-1).mean() < 0.97
    found = Assessment.of(true[:50], true[:50], labels[:50], list("abcde"))
    expected = binomtest(round(found.accuracy / 2), 50).proportion_ci(method="wilson")
    assert found.interval == pytest.approx((100 * expected.low, 100 * expected.high), abs=0.01)
    logits, twice = true[:50].repeat(2, 1), labels[:50].repeat(2)
    assert Assessment.of(logits, logits, twice, list("abcde"), copies=50).interval == found.interval


def test_other_files_are_never_overwritten(lab):
    fit(lab)
    fit(lab)
    (lab.root / "model/notes.txt").write_text("mine")
    with pytest.raises(AweSpecError, match="something other than a model"):
        fit(lab)


@pytest.mark.parametrize("name", ["awe-ft", "tip-adapter", "calibrated-clip-lora", "prolip", "frolic"])
def test_an_exported_model_reproduces_its_runs_accuracy(lab, cli, name):
    (result,) = lab.results([quick(name, lab) | (FT if name == "awe-ft" else {})], shots=4).values()
    assert cli("export", result.run_id, "--out", "model")[0] == 0
    paths, names = lab.test_images()
    assert torch.equal(
        awe_spec.load_model("model", "cpu").probabilities(paths), lab.checkpoint(result).probabilities(paths)
    )
    right = [
        each.guesses[0][0] == name
        for each, name in zip(awe_spec.predict("model", paths, device="cpu"), names, strict=True)
    ]
    assert 100 * sum(right) / len(right) == pytest.approx(result.accuracy, abs=1e-4)


def test_mlflow_loads_the_folder_and_a_damaged_one_is_refused(lab):
    from mlflow.pyfunc import load_model, scoring_server

    paths, classifier = lab.test_images()[0][::10], fit(lab).classifier
    model = load_model(str(lab.root / "model"))
    assert list(
        model.predict(pandas.DataFrame({"image": [path.read_bytes() for path in paths]})).label
    ) == classifier.predict(paths)
    request = json.dumps(
        {"dataframe_records": [{"image": base64.b64encode(path.read_bytes()).decode()} for path in paths]}
    )
    answer = json.loads(scoring_server.invocations(request, "application/json", model, None).response)
    assert [each["label"] for each in answer["predictions"]] == classifier.predict(paths)
    shutil.copy(lab.root / "resnet/open_clip_model.safetensors", lab.root / "model/backbone")
    with pytest.raises(AweSpecError, match="do not belong together"):
        awe_spec.load_model("model")


def test_the_estimator(lab):
    paths, names = lab.test_images()
    estimator = awe_spec.ClipClassifier("local-dir:vit", method=QUICK)
    assert cross_val_score(estimator, paths, names, cv=2, error_score="raise").mean() > 0.5
    estimator.fit(paths, names).save("model")
    assert list(awe_spec.ClipClassifier.load("model").predict(paths)) == list(estimator.predict(paths))
