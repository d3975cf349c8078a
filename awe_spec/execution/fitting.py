"""The tasks that make models: class vectors from text, and a method's fit."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from awe_spec.core.errors import TrainingError
from awe_spec.core.hashing import digest
from awe_spec.data.dataset import ImageSet
from awe_spec.execution.store import Output
from awe_spec.execution.task import Context, Task
from awe_spec.methods import Fitted, Given, Images, Labelled, Method, Size, Work
from awe_spec.methods.given import Use
from awe_spec.methods.registry import code_of
from awe_spec.models.cost import Cost
from awe_spec.models.features import EMBEDDING_VERSION, FeatureSource
from awe_spec.models.text_tower import class_vectors

_LOSSES_KEPT = 100
_TOKENS_A_SENTENCE = 6  # after shared prefixes; only for estimates


@dataclass(eq=False)
class EmbedText(Task):
    kind = "embed text"
    version = 2

    title: str
    source: FeatureSource
    classes: list[str]
    sentences: list[list[str]]
    prompts: list[str]
    """The sentences that came from templates, which must fit the model whole."""
    stand_in: bool
    """Whether the descriptions are not at hand, so that the sentences only serve to count the work."""

    @cached_property
    def _sentences_key(self) -> str:
        return digest([self.classes, self.sentences])

    def facts(self) -> dict[str, Any]:
        return {"weights": self.source.backbone.weights.key, "prompts": self._sentences_key}

    def run(self, context: Context) -> Output:
        backbone = self.source.backbone
        return Output(
            {"logit_scale": backbone.model.logit_scale.exp().item()},
            {"class_vectors": class_vectors(backbone, self.sentences)},
        )

    def gflop(self) -> float:
        return sum(map(len, self.sentences)) * _TOKENS_A_SENTENCE * self.cost.token_gflop

    @cached_property
    def cost(self) -> Cost:
        return Cost.of(self.source.backbone.weights.config)


@dataclass(eq=False)
class Fit(Task):
    """The only way labels reach a method. `data` has just the sets that it declared."""

    kind = "train"

    title: str
    source: FeatureSource
    method: Method
    text: EmbedText
    data: dict[Use, ImageSet]
    seed: int

    def facts(self) -> dict[str, Any]:
        sets = {
            _FACT_NAMES[use]: each.images_key if use == "unlabelled" else each.key
            for use, each in self.data.items()
        }
        return sets | {
            "settings": self.method.model_dump(mode="json"),
            "code": [code_of(self.method), EMBEDDING_VERSION],
            "precision": self.source.backbone.precision,
            "seed": self.seed,
        }

    def inputs(self) -> Sequence[Task]:
        return (self.text,)

    @cached_property
    def group(self) -> str:
        """Shared by fits that their method trains faster together."""
        if type(self.method).fit_together is Method.fit_together:
            return self.key
        return digest([self.text.key, *(self.facts()[name] for name in ("settings", "code", "precision"))])

    def run(self, context: Context) -> Output:
        return self.run_together([self], context)[0]

    @staticmethod
    def run_together(fits: Sequence[Fit], context: Context) -> list[Output]:
        first = fits[0]
        device = first.source.backbone.device
        states = random.getstate(), np.random.get_state()
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                for seed in (random.seed, np.random.seed, torch.manual_seed):
                    seed(first.seed)
                return [
                    _checked(each)
                    for each in first.method.fit_together([fit._given(context) for fit in fits])
                ]
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])

    def _given(self, context: Context) -> Given:
        backbone, pool = self.source.backbone, self.data.get("unlabelled")
        return Given(
            backbone,
            self.text.classes,
            self.text.sentences,
            context.tensors(self.text)["class_vectors"].to(backbone.device, copy=True),
            context.values(self.text)["logit_scale"],
            self.seed,
            context.monitor(self),
            {use: labelled(each, self.source) for use, each in self.data.items() if use != "unlabelled"},
            None if pool is None else Images(pool.files, self.source),
        )

    @cached_property
    def work(self) -> Work:
        images = self.data.get("shots") or self.data.get("unlabelled") or ()
        return self.method.work(Size(len(self.text.classes), len(images), self.text.cost))

    def gflop(self) -> float:
        return self.work.gflop

    def output_bytes(self) -> int:
        return self.work.state_bytes

    def embeds(self) -> Sequence[tuple[ImageSet, int]]:
        if self.method.changes_tower:
            return ()
        return [(each, self.work.views if use == "shots" else 0) for use, each in self.data.items()]

    def pass_gflop(self, images: ImageSet) -> float:
        """What it costs to classify these images once with the fitted model."""
        per_image = (
            self.text.cost.image_gflop
            if self.method.changes_tower
            else 2e-9 * len(self.text.classes) * self.text.cost.feature_width
        )
        return len(images) * (per_image + self.work.gflop_per_image)


_FACT_NAMES = {
    "shots": "shots",
    "val": "validation set",
    "support": "support images",
    "unlabelled": "unlabelled images",
}


def labelled(images: ImageSet, source: FeatureSource) -> Labelled:
    return Labelled(Images(images.files, source), torch.tensor(images.labels, device=source.backbone.device))


def _checked(fitted: Fitted) -> Output:
    if not all(map(math.isfinite, [*fitted.losses, *fitted.metrics.values()])):
        raise TrainingError("The loss is not finite. Lower the learning rate.")
    if broken := [name for name, tensor in fitted.state.items() if not tensor.isfinite().all()]:
        raise TrainingError(f"The fitted '{broken[0]}' is not finite. Lower the learning rate.")
    steps = np.unique(
        np.linspace(0, len(fitted.losses) - 1, min(len(fitted.losses), _LOSSES_KEPT)).round().astype(int)
    )
    losses = [[step + 1, float(fitted.losses[step])] for step in steps.tolist()]
    return Output(
        {"metrics": {name: float(value) for name, value in fitted.metrics.items()}, "losses": losses},
        fitted.state,
    )
