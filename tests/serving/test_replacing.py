"""A model is replaced only by its successor, and never lost."""

import multiprocessing
import os
import shutil
from pathlib import Path

import pytest

import awe_spec
from awe_spec.core.errors import ModelError
from awe_spec.serving.destination import check_destination
from awe_spec.serving.model_folder import MODEL_FOLDER
from awe_spec.serving.staging import readable, staged
from tests.support.stand_ins import write_image

OPTIONS = awe_spec.FitOptions("local-dir:vit", method={"method": "lp", "steps": 2}, progress=False)


def test_only_a_refit_replaces_a_model(lab, monkeypatch):
    def fit(folder, **more):
        return awe_spec.fit(folder, "model", options=OPTIONS, track=False, **more)

    fit("birds/images")
    (lab.root / "birds/images/red_fox/00.png").unlink()
    write_image(lab.root / "birds/images/owl/0.png", 1, 500)
    fit("birds/images")
    with monkeypatch.context() as patch, pytest.raises(ModelError, match=r"owl.*--replace"):
        patch.setattr("awe_spec.api.fitting.fit_photos", None)  # the refusal comes first
        fit("bees/images")
    bees = sorted(lab.root.glob("bees/images/*/0[01].png"))
    estimator = awe_spec.ClipClassifier("local-dir:vit", method=OPTIONS.method)
    with pytest.raises(ModelError, match="replace=True"):
        estimator.fit(bees, [path.parent.name for path in bees]).save("model")
    assert "owl" in awe_spec.load_model("model").classes
    fit("bees/images", replace=True)
    assert "owl" not in awe_spec.load_model("model").classes


def test_only_the_same_result_replaces_an_export(lab, cli):
    (result,) = lab.results(["zero-shot"]).values()
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/model", "model")
    export = "export", result.run_id, "--out", "model"
    assert [cli(*export, *more)[0] for more in ([], ["--replace"], [])] == [1, 0, 0]


def die_while_replacing(root: Path, renames: int) -> None:
    """Ends as a kill does, with no clean-up, after that many renames."""
    rename, done = Path.rename, []

    def counted(source, target):
        done.append(rename(source, target))
        if len(done) == renames:
            os._exit(9)

    Path.rename = counted
    with staged(root / "elsewhere/model", awe_spec.Workspace(root / "study")) as scratch:
        (scratch / "weights").write_text("new")
        if not renames:
            os._exit(9)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("then", ["clean", "fit"])
@pytest.mark.parametrize(("renames", "expected"), [(0, "old"), (1, "old"), (2, "new")])
def test_a_kill_loses_no_model_and_leaves_nothing(tmp_path, renames, expected, then):
    (model := tmp_path / "elsewhere/model").mkdir(parents=True)
    (model / "weights").write_text("old")
    child = multiprocessing.get_context("fork").Process(target=die_while_replacing, args=(tmp_path, renames))
    child.start()
    child.join()
    assert (child.exitcode, (readable(model) / "weights").read_text()) == (9, expected)
    if then == "clean":
        workspace = awe_spec.Workspace(tmp_path / "study")
        assert awe_spec.clean(workspace, dry_run=True).bytes == awe_spec.clean(workspace).bytes == 3
    else:
        with pytest.raises(ModelError, match="something other than a model"):
            check_destination(model, MODEL_FOLDER)
    assert (os.listdir(model.parent), (model / "weights").read_text()) == (["model"], expected)


def test_clean_leaves_a_model_that_is_being_written(tmp_path):
    with staged(tmp_path / "model", workspace := awe_spec.Workspace(tmp_path)) as scratch:
        (scratch / "weights").write_text("new")
        assert awe_spec.clean(workspace).files == 0
    assert (tmp_path / "model/weights").read_text() == "new"


def test_clean_removes_unfinished_models_with_random_names_and_keeps_whole_ones(tmp_path):
    for digit, file in (("0", "checkpoint.safetensors"), ("1", "model.json")):
        (tmp_path / f".{digit * 32}.partial").mkdir()
        (tmp_path / f".{digit * 32}.partial" / file).touch()
    assert awe_spec.clean(awe_spec.Workspace(tmp_path)).files == 1
    assert [path.name for path in tmp_path.glob(".*.partial/*")] == ["model.json"]
