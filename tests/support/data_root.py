"""A data root with small generated stand-ins, laid out like each real dataset."""

import itertools
import json
from pathlib import Path

from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.imagenet import class_names
from tests.support.stand_ins import write_image

NAMES = ["first_kind", "second kind", "F/A-18", "fourth"]
LABELS = [2, 10, 100, 200]  # as text they sort otherwise
SYNSETS = [list(class_names(Path("nowhere")))[label] for label in LABELS]
SIZES = {"train": 4, "val": 2, "test": 2}
_numbers = itertools.count()


def fill(folder: Path, label: int, count: int, suffix=".jpg") -> list[Path]:
    paths = [folder / f"{next(_numbers):07}{suffix}" for _ in range(count)]
    for path in paths:
        write_image(path, label, int(path.stem))
    return paths


def write_data_root(root: Path, classes: int = 3) -> Path:
    names = NAMES[:classes]
    for entry in catalogue().values():
        folder = root / entry.folder
        images = folder / entry.images
        if entry.layout == "split-file":
            inside = {"stanford_cars": {"train": "cars_train", "val": "cars_train", "test": "cars_test"}}.get(
                entry.name, {}
            )
            split = {
                part: [
                    [path.relative_to(images).as_posix(), label, name]
                    for label, name in enumerate(names)
                    for path in fill(images / inside.get(part, f"c{label}"), label, count)
                ]
                for part, count in SIZES.items()
            }
            (folder / entry.split).write_text(json.dumps(split))
        elif entry.layout == "aircraft":
            for part, count in SIZES.items():
                lines = [
                    f"{path.stem} {name}\n"
                    for label, name in enumerate(names)
                    for path in fill(images, label, count)
                ]
                (folder / f"images_variant_{part}.txt").write_text("".join(lines))
            (folder / "variants.txt").write_text("\n".join(names) + "\n")
        elif entry.layout == "objectnet":
            _write_objectnet(folder)
        elif entry.layout != "digits":
            _write_imagenet_like(entry, images, classes)
    return root


def _write_imagenet_like(entry, images: Path, classes: int) -> None:
    for label, (number, synset) in enumerate(zip(LABELS[:classes], SYNSETS, strict=False)):
        if entry.layout == "imagenet":
            fill(images / "train" / synset, label, 8, ".JPEG")
            fill(images / "val" / synset, label, 2, ".JPEG")
        elif label or entry.classes == 1000:  # -A and -R have only some classes
            fill(images / (str(number) if entry.layout == "imagenet-numbers" else synset), label, 2)
    (images / "README.txt").write_text("not a class")


def _write_objectnet(folder: Path) -> None:
    for label, name in enumerate(("chair", "bird_toy", "unrelated")):
        fill(folder / "images" / name, label, 2, ".png")
    documents = {
        "folder_to_objectnet_label.json": {
            "chair": "Chair",
            "bird_toy": "Bird toy",
            "unrelated": "Unrelated",
        },
        "objectnet_to_imagenet_1k.json": {"Chair": "line zero", "Bird toy": "line one, long; line two"},
        "pytorch_to_imagenet_2012_id.json": {"10": 0, "100": 1, "2": 2},
    }
    (folder / "mappings").mkdir()
    for name, document in documents.items():
        (folder / "mappings" / name).write_text(json.dumps(document))
    (folder / "mappings" / "imagenet_to_label_2012_v2").write_text("line zero\nline one, long\nline two\n")
