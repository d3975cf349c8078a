"""Every method's own time and peak memory, on generated features: `python -m benchmarks.methods`.

Frozen features cost every method the same, and `python -m benchmarks embed` times them.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import torch
import torch.nn.functional as F
import typer
from PIL import Image
from tabulate import tabulate

from awe_spec.data.images import ImageFile
from awe_spec.methods import Features, Images, Labelled, Size
from awe_spec.methods.given import Start
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import available
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import choose_device
from awe_spec.models.encoders.families import choose_precision
from awe_spec.models.features import FeatureSource
from awe_spec.models.weights import Weights, find_weights
from benchmarks.direct import given_to
from benchmarks.stopwatch import peak_bytes
from benchmarks.study import class_names

_STEPS = 3
_SHORT = {"ft": {"batch_size": 32}}


class _Impatient:
    """Stops a training after a few steps, which is enough to see their time and memory."""

    def __init__(self) -> None:
        self._left = _STEPS

    def progress(self, fraction: float) -> None:
        self._left -= 1
        if not self._left:
            raise TimeoutError

    def snapshot_due(self) -> bool:
        return False

    def load_snapshot(self) -> None:
        return None


class _Blank(ImageFile):
    def load(self, thumbnail: bool = False) -> Image.Image:
        return Image.new("RGB", (300, 200))


class _Generated(FeatureSource):
    """Like CLIP's, its images and texts lie in separate cones. Image n is of class n % classes."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone, None)
        width, self._classes = backbone.weights.config["embed_dim"], classes
        torch.manual_seed(0)
        self._means, self._noise = (torch.randn(rows, width) / width**0.5 for rows in (classes, 10_007))
        self._means[:, 0] = 2

    @cached_property
    def class_vectors(self) -> torch.Tensor:
        vectors = 0.2 * self._means + 0.6 * self._noise[-self._classes :]
        vectors[:, 1] = 1
        return F.normalize(vectors, dim=-1).to(self.backbone.device)

    def labelled(self, start: int, count: int, declared: Features | None = None) -> Labelled:
        numbers = range(start, start + count)
        labels = torch.tensor(numbers, device=self.backbone.device) % self._classes
        return Labelled(Images([_Blank("", f"{n:015x}") for n in numbers], self, declared, 1), labels)

    def embed_ahead(self, files, views, projected=True):
        pass

    def features(self, files, view=None, projected=True):
        numbers = torch.tensor([int(file.sha256, 16) for file in files])
        rows = self._noise[(numbers + 97 * (view.number + 1 if view else 0)) % len(self._noise)]
        rows += self._means[numbers % self._classes]
        return rows if projected else rows @ self.backbone.image.last_projection()[0].cpu()


def measure(name: str, weights: Weights, device: str, classes: int, shots: int) -> str:
    kind, chosen = available()[name][0], choose_device(device)
    method = kind(**({"steps": _STEPS} if "steps" in kind.model_fields else {}) | _SHORT.get(name, {}))
    if method.lacks(weights.config):
        return ""
    source = _Generated(Backbone(weights, chosen, choose_precision("auto", weights.config, chosen)), classes)
    sizes = {"shots": shots, "support": shots, "val": 5}
    declared = method.features_to_fit(Size(classes, classes * shots, source.backbone.cost, shots))
    sets = {
        use: source.labelled(0, classes * sizes[use], declared.get(use))
        for use in method.declared() & sizes.keys()
    }
    runs_a_tower = method.changes_tower or name in ("tpt", "cocoop", "promptalign")
    count = 2 if runs_a_tower else 1024 if name in ("zero", "mta") else 50 * classes
    test = source.labelled(classes * shots, count, declared.get("unlabelled")).images
    given = given_to(source.backbone, class_names(classes), source.class_vectors, test, **sets)
    if name == "promptalign":
        maple, few = available()["maple"][0](depth=3, epochs=1), source.labelled(0, 4)
        state = {
            key: each.detach()
            for key, each in maple.fit(replace(given, labelled={"shots": few})).state.items()
        }
        method, given = method.starting_from(maple), replace(given, start=Start(maple, state, few.images))
    start = time.perf_counter()
    with suppress(TimeoutError):
        state = method.fit(replace(given, monitor=_Impatient())).state
        list(
            Predictor(source.backbone, method, state, 1.0, given.classes).logits_along(
                test._files, [1.0], source
            )
        )
    peak = peak_bytes()
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e9:.1f} GB"


def main(
    methods: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    classes: Annotated[list[int] | None, typer.Option(help="Repeat it. By default 10, 100, 1000.")] = None,
    shots: int = 16,
    backbone: str = "ViT-B-32/openai",
    device: str = "auto",
) -> None:
    """Run each method in a process of its own: three training steps, or else all on 50 images a class."""
    names = methods or [name for name, (_, rule) in available().items() if rule is None]
    classes = classes or [10, 100, 1000]
    with TemporaryDirectory() as cache:
        weights = find_weights(backbone, Path(), Path(cache))
    multiprocessing.set_forkserver_preload(["open_clip"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        rows = [
            [name, *(pool.submit(measure, name, weights, device, n, shots).result() for n in classes)]
            for name in names
        ]
    print(tabulate(rows, ["Method", *(f"{count:,} classes" for count in classes)], "github"))


if __name__ == "__main__":
    typer.run(main)
