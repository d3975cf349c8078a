"""Retagged, re-encoded and resized copies are found, and never divided."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from awe_spec.data import copies, thumbnails
from awe_spec.data.copies import copy_groups
from awe_spec.data.image_inputs import identify
from awe_spec.data.own import list_own
from awe_spec.photos.folds import held_out_folds


def picture(seed) -> Image.Image:
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return Image.fromarray(coarse).resize((240, 180), Image.Resampling.BICUBIC)


@pytest.fixture
def photos(tmp_path):
    """Two classes of ten pictures, each in four versions whose names begin alike."""
    for number in range(20):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image = picture(number)
        image.save(folder / f"{number}-first.jpg")
        image.save(folder / f"{number}-tagged.jpg", comment="holiday")
        image.save(folder / f"{number}-encoded.webp", quality=50)
        image.resize((100, 75)).save(folder / f"{number}-small.jpg", quality=60)
    return tmp_path / "photos"


def origin(path) -> str:
    return Path(path).name.partition("-")[0]


def test_copies_and_nothing_else_are_grouped_and_not_decoded_twice(photos, tmp_path, monkeypatch):
    files = [identify(path) for path in photos.glob("*/*")]
    groups = copy_groups(files, tmp_path)
    assert (
        len({(origin(file.path), groups[file.sha256]) for file in files}) == len(set(groups.values())) == 20
    )
    monkeypatch.setattr(thumbnails, "_encoded", None)
    assert copy_groups(files[::-1], tmp_path) == groups


def test_no_split_or_fold_divides_copies(photos, tmp_path):
    picture(0).save(photos / "b/0-mislabelled.png")
    parts = list_own(photos, None, None, tmp_path).parts
    sides = [{origin(entry.path) for entry in part} for part in parts.values()]
    assert sum(map(len, sides)) == 20 and all(len(side) >= 3 for side in sides)
    by_class = [[identify(path) for path in sorted(photos.glob(f"{name}/*"))] for name in "ab"]
    folds = held_out_folds(["a", "b"], by_class, 4, copy_groups(by_class[0] + by_class[1], tmp_path))
    assert sum(len(fold.test) for fold in folds) == 81
    for fold in folds:
        trained = {origin(file.path) for file in fold.shots(1, fold.depth).files}
        assert trained.isdisjoint(origin(file.path) for file in fold.test.files)


def test_flat_images_and_a_fixed_cameras_scene_are_not_copies(tmp_path):
    for number in range(30):
        Image.new("RGB", (64, 64), (20, 40, 90 + number)).save(tmp_path / f"sea {number}.png")
        Image.blend(picture(99), picture(number), 0.1).save(tmp_path / f"scene {number}.png")
    groups = copy_groups([identify(path) for path in tmp_path.glob("*.png")], tmp_path)
    assert len(set(groups.values())) == 60


def test_the_pairs_compared_grow_with_the_images_even_if_all_are_alike():
    edges = 1 + np.random.default_rng(0).normal(0, 0.01, (4000, 480)).astype(np.float32)
    assert len(copies._candidates(edges)) <= 256 * len(edges)
