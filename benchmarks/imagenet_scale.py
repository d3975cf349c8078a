"""Indexing and drawing splits at ImageNet's size: `python -m benchmarks.imagenet_scale`."""

import os
import sys
import tempfile
import time
from pathlib import Path

import awe_spec
from awe_spec.data.catalogue.imagenet import class_names
from benchmarks.stopwatch import peak_bytes


def write_stand_in(images: Path) -> None:
    """1,281,000 training and 50,000 test entries, as hard links to one tiny file a class."""
    for synset in class_names(images):
        first = None
        for part, count in (("train", 1281), ("val", 50)):
            (images / part / synset).mkdir(parents=True)
            for number in range(count):
                path = f"{images}/{part}/{synset}/{synset}_{number}.JPEG"
                if first:
                    os.link(first, path)
                else:
                    Path(first := path).write_text(synset)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = awe_spec.Workspace(folder, f"{folder}/data")
        write_stand_in(workspace.data / "imagenet" / "images")
        spec = awe_spec.Spec.model_validate(
            {"name": "s", "backbones": "RN50/openai", "datasets": "imagenet", "methods": "lp"}
        )
        opened = set()
        sys.addaudithook(
            lambda event, details: (
                event == "open" and str(details[0]).endswith(".JPEG") and opened.add(str(details[0]))
            )
        )
        start, processor = time.perf_counter(), time.process_time()
        awe_spec.splits(spec, workspace)
        seconds = f"{time.perf_counter() - start:.0f} s ({time.process_time() - processor:.0f} s of CPU)"
        peak = peak_bytes()
        print(f"16 shots, 5 seeds: {seconds}, {peak / 1e9:.2f} GB at the peak, {len(opened):,} images read")


if __name__ == "__main__":
    main()
