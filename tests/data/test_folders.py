"""Photo folders as people bring them."""

import pytest
from PIL import Image

from awe_spec.core.errors import DataError
from awe_spec.data.folders import image_paths, list_class_folders
from awe_spec.data.photos import labelled_photos
from tests.data.test_mistakes import write_parts
from tests.support.stand_ins import write_image


@pytest.mark.parametrize("name", ["test", "Testing", "val", "valid", "validation", "test_set"])
def test_a_part_beside_the_classes_is_held_out(tmp_path, name):
    folder = write_parts(tmp_path / "photos", [".", name])
    classes, train, held_out = labelled_photos(folder, tmp_path)
    assert (classes, [len(files) for files in train], len(held_out)) == (["cat", "dog"], [2, 2], 4)
    assert all(file.path.startswith(f"{folder}/{name}/") for file in held_out.files)


def test_a_class_may_be_called_valid(tmp_path):
    names = ["invalid", "valid"]
    assert list_class_folders(write_parts(tmp_path, ["."], names)).classes == names


def test_two_folders_for_one_part_are_refused(tmp_path):
    with pytest.raises(DataError, match="val, validation are each a val folder"):
        list_class_folders(write_parts(tmp_path, ["train", "val", "validation"]))


def test_wrapper_folders_are_looked_through(tmp_path):
    inner = write_parts(tmp_path / "archive/pets", ["Training", "Testing"])
    (tmp_path / "archive/README.txt").touch()
    assert list_class_folders(tmp_path) == list_class_folders(inner)


@pytest.mark.parametrize("name", ["$RECYCLE.BIN", "System Volume Information", "lost+found", "#recycle"])
def test_litter_is_no_class(tmp_path, name):
    write_parts(tmp_path, ["."], ["recycled", "landfill", name])
    write_image(tmp_path / "landfill" / name / "deleted.png", 0, 99)
    listing = list_class_folders(tmp_path)
    assert (listing.classes, len(listing.parts["train"])) == (["landfill", "recycled"], 4)


@pytest.mark.parametrize("link", ["fox", "cat/2020", "cat/one.png"])
def test_a_dead_link_is_named(tmp_path, link):
    (write_parts(tmp_path, ["."]) / link).symlink_to("../drive/gone")
    with pytest.raises(DataError, match=f"{link}: a link to ../drive/gone"):
        list_class_folders(tmp_path)


def test_images_are_known_by_content_and_the_rest_is_counted(tmp_path, caplog):
    images = {"a.jpe": "JPEG", "b.jp2": "JPEG2000", "c.jpg@w=300": "PNG", "download": "JPEG"}
    for name, kind in (images | {"raw.nef": "TIFF"}).items():
        Image.new("RGB", (8, 8)).save(tmp_path / name, kind)
    (tmp_path / "notes").write_text("words")
    assert image_paths(tmp_path) == list(images)
    assert "skipped as not images (2): notes, raw.nef" in caplog.text
