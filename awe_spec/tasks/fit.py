"""The task that fits a method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from awe_spec.core.errors import TrainingError
from awe_spec.core.hashing import digest
from awe_spec.data.dataset import ImageSet
from awe_spec.data.support import RetrievalPool
from awe_spec.methods import Features, Fitted, Given, Images, Labelled, Method, Size, Work
from awe_spec.methods.given import NO_FEATURES, ClassText, Start, Use
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import code_of
from awe_spec.methods.seeding import seeded
from awe_spec.models.features import EMBEDDING_VERSION, FeatureSource
from awe_spec.tasks.embed_text import EmbedText
from awe_spec.tasks.task import Context, FeatureRequest, Output, Task

_LOSSES_KEPT = 100
_FACT_NAMES = {
    "shots": "shots",
    "val": "validation set",
    "support": "support images",
    "unlabelled": "unlabelled images",
}


@dataclass(frozen=True, eq=False)
class Fit(Task):
    """The only way that labels reach a method. `data` has just the sets that the method declared."""

    kind = "train"
    has_tensors = is_checkpoint = True

    title: str
    source: FeatureSource
    method: Method
    text: EmbedText
    data: dict[Use, ImageSet]
    seed: int
    is_stream: bool = False
    """Whether the unlabelled images are in their order of arrival. Such a fit is never stored."""
    start: Fit | None = None
    """The fit on another dataset whose model it starts from."""

    def facts(self) -> dict[str, Any]:
        sets = {
            _FACT_NAMES[use]: each.images_key if use == "unlabelled" else each.key
            for use, each in self.data.items()
        }
        return sets | self._recipe | {"seed": self.seed}

    @cached_property
    def _recipe(self) -> dict[str, Any]:
        return {
            "settings": self.method.model_dump(mode="json"),
            "code": [code_of(self.method), EMBEDDING_VERSION],
            "precision": self.source.backbone.precision,
        }

    def inputs(self) -> Sequence[Task]:
        return (self.text, self.start) if self.start else (self.text,)

    @cached_property
    def _size(self) -> Size:
        shots, classes = self.data.get("shots"), len(self.text.classes)
        images = shots or self.data.get("unlabelled") or ()
        return Size(
            classes, len(images), self.source.backbone.cost, shots.largest_class(classes) if shots else 0
        )

    @cached_property
    def _declared(self) -> dict[Use, Features]:
        return self.method.features_to_fit(self._size)

    def feature_requests(self) -> Sequence[FeatureRequest]:
        usual = self.method.usual_features()
        return [
            FeatureRequest(each, self._declared.get(use, usual), self.seed) for use, each in self.data.items()
        ]

    def pixel_requests(self) -> Sequence[ImageSet]:
        return list(self.data.values()) if self.method.needs_pixels() else []

    @cached_property
    def _work(self) -> Work:
        return self.method.work(self._size)

    def gflop(self) -> float:
        return self._work.gflop

    def output_bytes(self) -> int:
        return self._work.state_bytes

    def gflop_on_pool(self, images: int) -> float:
        """What it would cost with so many unlabelled images."""
        return self.method.work(self._size._replace(images=images)).gflop

    def gflop_to_classify(self, images: ImageSet) -> float:
        """What it costs to classify these images once with the fitted model."""
        cost = self._size.cost
        each = (
            cost.image_gflop if self.method.needs_pixels() else 2e-9 * self._size.classes * cost.feature_width
        )
        return len(images) * (each + self._work.gflop_per_image)

    @property
    def partition(self) -> str:
        # Frozen methods stay together because they read the same features of the same crops.
        recipe = self._recipe if self.method.needs_pixels() else None
        return digest([self.source.key, self.text.title, self.seed, recipe])

    @cached_property
    def batch(self) -> str:
        if type(self.method).fit_together is Method.fit_together:
            return self.key
        return digest([self.text.key, self._recipe])

    def run(self, context: Context) -> Output:
        return self.run_batch([self], context)[0]

    @classmethod
    def run_batch(cls, tasks: Sequence[Self], context: Context) -> list[Output]:
        first = tasks[0]
        for request in (each for task in tasks for each in task.feature_requests()):
            if request.features.views and first.source.is_cached:  # or they would all wait in memory
                request.embed_with(first.source)
        with seeded(first.seed, first.source.backbone.device):
            return list(map(_checked, first.method.fit_together([fit.given(context) for fit in tasks])))

    def given(self, context: Context) -> Given:
        """What the method is handed."""
        text, device = self.text.class_text(context), self.source.backbone.device
        sets = {
            use: self._retrieved(each, text) if isinstance(each, RetrievalPool) else each
            for use, each in self.data.items()
        }
        images = {
            use: Images(each.files, self.source, self._declared.get(use), self.seed)
            for use, each in sets.items()
        }
        pool = images.pop("unlabelled", None)
        labelled = {
            use: Labelled(each, torch.tensor(sets[use].labels, device=device)) for use, each in images.items()
        }
        return Given(
            **vars(text),
            seed=self.seed,
            monitor=context.monitor(self),
            labelled=labelled,
            pool=pool,
            is_stream=self.is_stream,
            start=self.start._as_start(context) if self.start else None,
        )

    def _retrieved(self, pool: RetrievalPool, text: ClassText) -> ImageSet:
        """Each class's nearest images. One image may serve several classes."""
        features = Images(pool.files, self.source).features()
        nearest = torch.cat(
            [(part @ features.T).topk(pool.per_class).indices for part in text.class_vectors.split(64)]
        )
        labels = torch.arange(len(nearest)).repeat_interleave(pool.per_class)
        return ImageSet([pool.files[place] for place in nearest.flatten().tolist()], labels.tolist())

    def _as_start(self, context: Context) -> Start:
        state = {
            name: each.to(self.source.backbone.device, copy=True)
            for name, each in context.tensors(self).items()
        }
        return Start(self.method, state, Images(self.data["shots"].files, self.source, NO_FEATURES))

    def predictor(self, context: Context, alpha: float = 1.0) -> Predictor:
        """The fitted model."""
        return Predictor(
            self.source.backbone, self.method, context.tensors(self), alpha, self.text.classes, seed=self.seed
        )


def _checked(fitted: Fitted) -> Output:
    if not all(map(math.isfinite, [*fitted.losses, *fitted.metrics.values()])):
        raise TrainingError("The loss is not finite. Lower the learning rate.")
    if broken := [name for name, tensor in fitted.state.items() if not tensor.isfinite().all()]:
        raise TrainingError(f"The fitted '{broken[0]}' is not finite. Lower the learning rate.")
    steps = np.unique(
        np.linspace(0, len(fitted.losses) - 1, min(len(fitted.losses), _LOSSES_KEPT)).round().astype(int)
    )
    losses = [[step + 1, float(fitted.losses[step])] for step in steps.tolist()]
    metrics = {name: float(value) for name, value in fitted.metrics.items()}
    return Output({"metrics": metrics, "losses": losses}, fitted.state)
