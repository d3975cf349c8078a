"""What the tasks that run a fitted model on labelled images have in common."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from awe_spec.core.hashing import digest
from awe_spec.core.stages import stage
from awe_spec.data.dataset import ImageSet, Pools
from awe_spec.data.images import ImageFile
from awe_spec.methods import Features
from awe_spec.methods.predictor import Predictor
from awe_spec.models.features import FeatureSource
from awe_spec.tasks.embed_text import EmbedText
from awe_spec.tasks.fit import Fit
from awe_spec.tasks.task import Context, FeatureRequest, Task


@dataclass(frozen=True)
class Target:
    """Labelled images to score on. The method sees the images and never the labels."""

    role: str
    images: ImageSet
    columns: Sequence[Sequence[int]] = ()
    """For a shifted test set, the model's classes that count as each of its own."""
    text: EmbedText | None = None
    """For images of other classes than the model was fitted on, the text of those classes."""
    pools: Pools | None = None
    """If set, a method that learns from unlabelled images is fitted anew on each of these parts."""


@dataclass(frozen=True, eq=False)
class Scored(Task):
    """Runs a fit's model on a target, at one or more alphas."""

    title: str
    source: FeatureSource
    fit: Fit
    target: Target

    @property
    @abstractmethod
    def _known_alphas(self) -> Sequence[float]:
        """Those that are known before anything has run."""

    def facts(self) -> dict[str, Any]:
        target = self.target
        images = {target.role: [target.images.key, digest(target.columns) if target.columns else None]}
        return images | {"pools": target.pools.recipe} if target.pools else images

    def inputs(self) -> Sequence[Task]:
        return (self.fit, self.target.text) if self.target.text else (self.fit,)

    def feature_requests(self) -> Sequence[FeatureRequest]:
        method = self.fit.method
        features = method.features_to_classify() or method.usual_features()
        if method.needs_pixels() and 0 in self._known_alphas:  # there the tower is still the frozen one
            features = Features()
        return [FeatureRequest(self.target.images, features, self.fit.seed)]

    def pixel_requests(self) -> Sequence[ImageSet]:
        return [self.target.images] if self.fit.method.needs_pixels() else []

    def _predictor(self, context: Context) -> Predictor:
        text = self.target.text.class_text(context) if self.target.text else None
        predictor = self.fit.predictor(context)
        return predictor.for_text(text) if text else predictor

    @property
    def _refits(self) -> Pools | None:
        return self.target.pools if "unlabelled" in self.fit.data else None

    def _gflop_to_refit(self) -> float:
        sizes = Counter(chain.from_iterable(self._refits.sizes) if self._refits else ())
        return sum(count * self.fit.gflop_on_pool(size) for size, count in sizes.items())

    def _models(self, whole: Predictor, context: Context) -> Iterator[tuple[Predictor, Sequence[ImageFile]]]:
        """Each model with the images that it classifies, in order."""
        images, start = self.target.images, 0
        if (pools := self._refits) is None:
            yield whole, images.files
            return
        as_stream = pools.are_streams and self.fit.method.reads_streams
        for size in map(sum, pools.sizes) if as_stream else chain.from_iterable(pools.sizes):
            places = range(start, start := start + size)
            # Unless it is the order of arrival, the order must say nothing of the labels.
            given = places if as_stream else sorted(places, key=lambda place: images.files[place].sha256)
            fit = replace(
                self.fit, data=self.fit.data | {"unlabelled": images.at(given)}, is_stream=as_stream
            )
            yield replace(whole, state=fit.run(context).tensors), images.at(places).files

    def _logits(
        self, predictor: Predictor, alphas: Sequence[float], context: Context
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Logits of shape (alphas, images, the target's classes) with their labels, a part at a time."""
        images, done = self.target.images, 0
        widest = max(map(len, self.target.columns), default=0)
        columns = torch.tensor([[*own, *[own[0]] * (widest - len(own))] for own in self.target.columns])
        whole = context.monitor(self).progress
        for model, files in self._models(predictor, context):
            progress = stage(whole, done / len(images), (done + len(files)) / len(images))
            for logits in model.logits_along(files, alphas, self.source, progress):
                labels = torch.tensor(images.labels[done : done + logits.shape[1]], device=logits.device)
                yield (logits[..., columns].amax(-1) if widest else logits).float(), labels
                done += len(labels)
