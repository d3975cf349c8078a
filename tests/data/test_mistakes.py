"""Folders and files that could be misread without a word are refused, or read as meant."""

import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import awe_spec
from awe_spec.core.errors import DataError, ModelError, SpecError
from awe_spec.data.folders import list_class_folders
from awe_spec.data.image_inputs import identify
from awe_spec.data.support import support_set
from awe_spec.data.text import read_descriptions
from awe_spec.serving.destination import check_destination
from awe_spec.serving.model_folder import MODEL_FOLDER
from tests.support.lab import BIRDS
from tests.support.stand_ins import write_image


def write_parts(folder, parts, classes=("cat", "dog")):
    for seed, part in enumerate(parts):
        for label, name in enumerate(classes):
            for number in range(2):
                write_image(folder / part / name / f"{number}.png", label, 10 * seed + number)
    return folder


@pytest.mark.parametrize("parts", [("val_set", "test_set"), ("val", "test")])
def test_parts_under_other_names_are_not_classes(tmp_path, parts):
    with pytest.raises(DataError, match="look like parts of a split"):
        list_class_folders(write_parts(tmp_path, parts))


def test_two_kinds_of_train_are_classes(tmp_path):
    names = ["bullet_train", "freight_train"]
    assert list_class_folders(write_parts(tmp_path, names)).classes == names


def test_classes_with_one_name_share_a_support_folder(tmp_path):
    for label, name in enumerate(["missile", "cat"]):
        write_image(tmp_path / "support" / name / "0.png", label, 0)
    support = support_set(tmp_path / "support", ["missile", "cat", "missile"], tmp_path)
    assert [Path(file.path).parent.name for file in support.files] == ["missile", "cat", "missile"]
    assert support.labels == [0, 1, 2]


def test_loose_photos_are_named(tmp_path, caplog):
    write_image(write_parts(tmp_path, ["."]) / "stray.png", 0, 99)
    assert len(list_class_folders(tmp_path).parts["train"]) == 4
    assert "stray.png" in caplog.text


def test_accents_match_however_they_are_stored(tmp_path):
    names = ["café", "crème"]
    apart = [unicodedata.normalize("NFD", name) for name in names]
    write_parts(write_parts(tmp_path / "p", ["train"], apart), ["test"], names)
    assert list_class_folders(tmp_path / "p").classes == names
    (tmp_path / "d.json").write_text(json.dumps({name: ["x"] for name in apart}))
    assert read_descriptions(tmp_path / "d.json", names) == [["x"], ["x"]]


@pytest.mark.parametrize("kind", [np.float32, np.int32])
def test_pixels_with_no_agreed_white(tmp_path, kind):
    Image.fromarray(np.ones((8, 8), kind)).save(tmp_path / "scan.tif")
    with pytest.raises(DataError, match="8 or 16 bits"):
        identify(tmp_path / "scan.tif").load()


def test_all_unreadable_images_are_listed_at_once(lab):
    for path in (broken := lab.test_images()[0][:3]):
        path.write_text(path.name)
    with pytest.raises(DataError, match="--accept") as raised:
        lab.results(["zero-shot"])
    assert all(str(path) in str(raised.value) for path in broken)


def test_one_test_image_in_two_classes(lab):
    paths, _ = lab.test_images()
    shutil.copy(paths[0], paths[-1])
    with pytest.raises(DataError, match="same image in two classes"):
        lab.results(["zero-shot"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompts": "\u201ca photo of a {}.\u201d"}, "curly quotes"),
        ({"images": "birds\train"}, "single quotes"),
        ({"images": "~nobody-here/x"}, "no such folder"),
    ],
)
def test_text_that_an_editor_changed(lab, change, message):
    with pytest.raises((SpecError, DataError), match=message):
        lab.results(["zero-shot"], datasets=[BIRDS | change])


def test_a_destination_is_checked_before_any_work(lab):
    with pytest.raises(ModelError, match="cannot be written"):
        check_destination(lab.root / "birds/split.json/model", MODEL_FOLDER)
    (result,) = lab.results(["zero-shot"]).values()
    model = awe_spec.export(result.run_id, lab.root / "model")
    (model / "Thumbs.db").touch()
    check_destination(model, MODEL_FOLDER)
    (model / "backbone/notes.txt").touch()
    with pytest.raises(ModelError, match=r"backbone/notes\.txt"):
        check_destination(model, MODEL_FOLDER)
