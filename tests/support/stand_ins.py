"""Generated datasets, beside the package's own tiny models and images."""

import json
from pathlib import Path

from awe_spec.testing.stand_ins import CLASSES, TEXT, VIT, write_image, write_model

__all__ = ["CLASSES", "RESNET", "TEXT", "VIT", "write_dataset", "write_image", "write_model"]

RESNET = {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8, "patch_size": None}


def write_dataset(folder: Path, train: int = 8, val: int = 6, test: int = 10, seed: int = 0) -> Path:
    """Class folders under images/, and split.json."""
    split = {"train": [], "val": [], "test": []}
    for label, name in enumerate(CLASSES):
        for number, part in enumerate(["train"] * train + ["val"] * val + ["test"] * test):
            split[part].append([f"{name}/{number:02}.png", label, name])
            write_image(folder / "images" / split[part][-1][0], label, 1000 * seed + number)
    (folder / "split.json").write_text(json.dumps(split))
    return folder
