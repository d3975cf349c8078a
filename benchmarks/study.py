"""A generated dataset with any number of classes, and a spec that runs on it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
from PIL import Image

import awe_spec
from benchmarks.bench import Bench


def class_names(count: int) -> list[str]:
    names = open_clip.IMAGENET_CLASSNAMES[:count]
    return [name if names.index(name) == place else f"other {name}" for place, name in enumerate(names)]


def write_dataset(folder: Path, classes: int, sizes: dict[str, int]) -> dict[str, str]:
    """Each class is a blurred pattern, and each image that pattern with noise. Sizes are a class's."""
    random, split = np.random.default_rng(0), {part: [] for part in sizes}
    for label, name in enumerate(class_names(classes)):
        pattern = random.normal(128, 60, (4, 6, 3))
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        for part, number in ((part, number) for part, size in sizes.items() for number in range(size)):
            pixels = (pattern + random.normal(0, 25, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((300, 200)).save(folder / (path := f"{label}/{part}{number}.jpg"))
            split[part].append([path, label, name])
    (folder / "split.json").write_text(json.dumps(split))
    return {"name": folder.name, "images": str(folder), "split": str(folder / "split.json")}


def study(bench: Bench, classes: int, held_out: int, methods: list, **protocol: Any) -> awe_spec.Spec:
    name, sizes = f"patterns-{classes}-{held_out}", {"train": 16, "val": held_out, "test": held_out}
    return awe_spec.Spec.model_validate(
        {
            "name": name,
            "backbones": bench.name,
            "datasets": [write_dataset(bench.workspace.root / name, classes, sizes)],
            "protocol": protocol | {"precision": bench.backbone.precision},
            "methods": methods,
        }
    )
