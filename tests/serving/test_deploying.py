"""Model folders, the exports for other libraries, MLflow's rows and the scikit-learn estimator."""

import base64
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.model_selection import cross_val_predict
from sklearn.utils import estimator_checks

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.data.image_inputs import identify_all
from awe_spec.methods import Images
from awe_spec.models.encoders.vit import VitEncoder
from awe_spec.models.features import FeatureSource
from awe_spec.serving.plain_model import PlainModel
from tests.models.test_joined import JOINED, write_timm
from tests.support.quick import quick
from tests.support.stand_ins import write_model

TUNED = {"method": "constant-ft", "alpha": 0.5, "steps": 4, "warmup_steps": 0, "lr": 1e-3, "batch_size": 8}


def fit(backbone="local-dir:vit", method=None):
    options = awe_spec.FitOptions(backbone, method=method, progress=False)
    return awe_spec.fit("birds/images", "model", options=options, track=False).classifier


def stored_names(folder="backbone"):
    return load_file(f"model/{folder}/open_clip_model.safetensors").keys()


def test_a_joined_model_is_stored_without_its_text_tower(lab):
    write_timm(lab)
    paths = lab.test_images()[0][:8]
    expected = fit(JOINED).probabilities(paths)
    (lab.root / "extra.safetensors").unlink()
    assert all(name.startswith("visual.") for name in (*stored_names(), *stored_names("backbone-2")))
    torch.testing.assert_close(awe_spec.load_model("model").probabilities(paths), expected)


@pytest.mark.parametrize("quick_gelu", [True, False])
def test_a_stored_model_predicts_the_same_without_open_clip_or_timm(lab, monkeypatch, quick_gelu):
    write_model(lab.root / "other", quick_gelu=quick_gelu)
    write_timm(lab, dinov2 := "vit_small_patch14_dinov2")
    for path in list((lab.root / "birds/images").glob("*/*")):
        if int(path.stem) > 1:  # this encoder is of full size
            path.unlink()
    files = identify_all(sorted((lab.root / "birds/images").glob("*/*")))
    fitted = fit(f"local-dir:other+timm:{dinov2}/extra.safetensors", "lp")
    expected = FeatureSource(fitted.backbone.without_text(), None).features(files)
    for library in ("open_clip", "timm"):
        monkeypatch.setitem(sys.modules, library, None)
    stored = awe_spec.load_model("model")
    assert torch.equal(FeatureSource(stored.backbone, None).features(files), expected)
    assert stored.predict([file.path for file in files]) == fitted.predict([file.path for file in files])


@pytest.mark.parametrize(("name", "runs_text"), [("tpt", True), ("cocoop", True), ("coop", False)])
def test_the_text_tower_is_kept_if_predicting_runs_it(lab, name, runs_text):
    (result,) = lab.run(lab.spec([quick(name, lab)])).results
    paths, model = lab.test_images()[0][:2], awe_spec.load_model(awe_spec.export(result.run_id, "model"))
    assert ("ln_final.bias" in stored_names()) == runs_text
    torch.testing.assert_close(model.probabilities(paths), lab.checkpoint(result).probabilities(paths))


def test_one_image_is_embedded_once_and_alone(lab, monkeypatch):
    fit()
    batches, encode = [], VitEncoder.encode
    monkeypatch.setattr(
        VitEncoder, "encode", lambda *given, **more: batches.append(len(given[2])) or encode(*given, **more)
    )
    list(awe_spec.predict("model", lab.test_images()[0][0]))
    assert batches == [1]


def test_onnx_of_joined_encoders_that_crop_differently(lab):
    from onnx.reference import ReferenceEvaluator

    write_timm(lab)
    paths, model = lab.test_images()[0][::10], fit(JOINED)
    card = json.loads((awe_spec.export("model", "onnx", format="onnx") / "model.json").read_text())
    crops = {
        entry["name"]: np.stack([part.image.preprocess.test_view(Image.open(path)) for path in paths])
        for entry, part in zip(card["inputs"], model.backbone.parts, strict=True)
    }
    (found,) = ReferenceEvaluator("onnx/model.onnx").run(None, crops)
    assert (card["classes"], [each["height"] for each in card["inputs"]]) == (model.classes, [16, 160])
    np.testing.assert_allclose(found, model.probabilities(paths), atol=1e-4)
    with pytest.raises(AweSpecError, match="other than an ONNX model"):
        awe_spec.export("model", "model", format="onnx", replace=True)


def test_the_manuals_onnx_example_runs_without_torch(lab, cli):
    pytest.importorskip("onnxruntime")
    model = fit(method=TUNED)
    assert cli("export", "model", "--format", "onnx", "--out", "onnx")[0] == 0
    manual = (Path(__file__).parents[2] / "docs/deploying.md").read_text(encoding="utf-8")
    example = next(each for each in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "onnx" in each)
    paths = list(map(str, lab.test_images()[0]))
    script = f"""
import shutil, sys
sys.modules.update(torch=None, onnx=None, awe_spec=None)
for path in {paths}:
    shutil.copy(path, "photo.jpg")
    exec({example!r})
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    labels, confidences = zip(*(line.rsplit(" ", 1) for line in lines), strict=True)
    assert list(labels) == model.predict(paths)
    assert list(map(float, confidences)) == pytest.approx(
        model.probabilities(paths).amax(-1).tolist(), abs=1e-4
    )


@pytest.mark.parametrize("more", [{"unlabelled": "bees/images"}, {"classes": ["cat", "dog", "owl"]}])
def test_the_other_defaults_are_heads_that_export(lab, more):
    options, paths = awe_spec.FitOptions("local-dir:vit", progress=False), lab.test_images()[0]
    model = awe_spec.fit("birds/images", "model", options=options, track=False, **more).classifier
    plain, features = (
        PlainModel.of(model),
        Images(identify_all(paths), FeatureSource(model.backbone, None)).features(),
    )
    torch.testing.assert_close(
        (features @ plain.weight.T + plain.bias).softmax(-1), model.probabilities(paths)
    )


def test_stock_open_clip_loads_an_interpolated_tower(lab):
    model, paths = fit(method=TUNED), lab.test_images()[0][::5]
    awe_spec.export("model", "tuned", format="open-clip")
    (stock, prepare), (before, _) = map(
        open_clip.create_model_from_pretrained, ("local-dir:tuned", "local-dir:vit")
    )
    planes, head = (
        torch.stack([prepare(Image.open(path)) for path in paths]),
        load_file("tuned/head.safetensors"),
    )
    found = (stock.encode_image(planes, normalize=True) @ head["weight"].T + head["bias"]).softmax(-1)
    torch.testing.assert_close(found, model.probabilities(paths), atol=1e-4, rtol=0)
    assert not torch.allclose(stock.encode_image(planes), before.encode_image(planes), atol=1e-3)
    assert torch.equal(stock.token_embedding.weight, before.token_embedding.weight)


@pytest.mark.parametrize(
    ("method", "kind", "message"),
    [("tip-adapter", "onnx", "code of its own"), ("zero-shot", "open-clip", "as it was published")],
)
def test_what_a_format_cannot_hold_is_refused(lab, method, kind, message):
    (result,) = lab.run(lab.spec([quick(method, lab)])).results
    with pytest.raises(AweSpecError, match=message):
        awe_spec.export(result.run_id, "out", format=kind)
    assert not list(lab.root.glob("*out*"))


def test_a_bad_image_fails_only_its_own_row_when_served(lab):
    from mlflow.pyfunc import load_model, scoring_server

    model, path = fit(), lab.test_images()[0][0]
    good = base64.b64encode(path.read_bytes()).decode()
    images = [good[:100], str(path), good, None, "é"]
    request = json.dumps({"dataframe_records": [{"image": each} for each in images]})
    answer = scoring_server.invocations(request, "application/json", load_model("model"), None).response
    rows = json.loads(answer, parse_constant=pytest.fail)["predictions"]
    assert [row["label"] for row in rows] == [None, None, *model.predict(path), None, None]
    assert [row["error"] and row["error"][:7] for row in rows] == [
        "image 1",
        "image 2",
        None,
        "image 4",
        "image 5",
    ]


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
        "check_estimators_unfitted",
        "check_requires_y_none",
        "check_classifiers_regression_target",
    ],
)
def test_scikit_learns_checks_that_fit_no_table_of_numbers(check):
    getattr(estimator_checks, check)("ClipClassifier", awe_spec.ClipClassifier("local-dir:absent"))


def test_the_estimator_pickles_and_cross_validates_probabilities(lab):
    paths, names = lab.test_images()
    estimator = awe_spec.ClipClassifier("local-dir:vit")
    probabilities = cross_val_predict(estimator, paths, names, cv=2, method="predict_proba")
    assert (np.unique(names)[probabilities.argmax(1)] == names).mean() > 0.5
    expected = estimator.fit(paths, names).predict_proba(paths)
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(paths), expected)
    words, numbers = np.unique(names, return_inverse=True)
    estimator.set_params(class_names=dict(enumerate(words))).fit(np.array(paths)[:, None], numbers)
    assert np.array_equal(estimator.predict(paths), expected.argmax(1))
