"""TDA (Karmanov et al.): caches of confident and of doubtful images, filled as the test set streams by."""

import math
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from awe_spec.methods import Features, Fitted, Given, Images, Size, Work, register
from awe_spec.methods.given import NO_FEATURES, Use
from awe_spec.methods.label_free.transductive import LabelsThePool
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.test_time.views import surest_first
from awe_spec.methods.training import shuffled
from awe_spec.models.preprocess import AUGMIX

_POSITIVE_SLOTS, _NEGATIVE_SLOTS, _NEGATIVE_WEIGHT = 3, 2, 0.117
# The official weight and sharpness.
_OFFICIAL = {
    "caltech101": (5, 5), "eurosat": (4, 8), "flowers102": (1, 5), "dtd": (2, 3), "fgvc_aircraft": (2, 2),
    "food101": (1, 1), "oxford_pets": (2, 7), "stanford_cars": (1, 7), "sun397": (2, 3), "ucf101": (3, 8),
    "imagenet_r": (1, 8), "imagenet_v2": (1, 8), "imagenet_sketch": (2.363, 7.45),
}  # fmt: skip
_WITH_VIEWS = ("imagenet_a", "imagenet_r", "imagenet_sketch", "imagenet_v2")


class _Cache:
    """For each predicted class, the images of lowest entropy so far."""

    def __init__(self, classes: int, slots: int, width: int) -> None:
        self.keys, self.filled = torch.zeros(classes, slots, width), torch.zeros(classes, slots)
        self._entropies = [[math.inf] * slots for _ in range(classes)]

    def offer(self, label: int, entropy: float, feature: Tensor) -> int | None:
        own = self._entropies[label]
        slot = own.index(max(own))
        if entropy >= own[slot]:
            return None
        own[slot], self.keys[label, slot], self.filled[label, slot] = entropy, feature, 1
        return slot

    def affinities(self, feature: Tensor, sharpness: float) -> Tensor:
        return (sharpness * (self.keys @ feature - 1)).exp() * self.filled


@register("tda")
class Tda(LabelsThePool, HasOfficialSetting):
    """Labels each image in turn, helped by the ones before it."""

    takes_joined_encoders = True
    random = reads_streams = True  # the seed orders a pool that is not a stream

    cache_weight: NonNegativeFloat = 2.0
    sharpness: NonNegativeFloat = 5.0
    views: int = Field(1, ge=1, le=1024, exclude_if=lambda count: count == 1)
    """The centre crop and AugMix views, of which the surest tenth are averaged. By default 64 on the four
    shifted ImageNet sets, as its authors have it."""

    def published_settings(self) -> dict[str, dict[str, Any]]:
        published: dict[str, dict[str, Any]] = {name: {"views": 64} for name in _WITH_VIEWS}
        for name, (weight, sharpness) in _OFFICIAL.items() if self.official else ():
            published.setdefault(name, {}).update(cache_weight=float(weight), sharpness=float(sharpness))
        return published

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        # The published constants came from the validation split, which is not read again.
        return {"val": NO_FEATURES, "unlabelled": Features(augmentation=AUGMIX, views=self.views - 1)}

    def _surest_views(self, images: Images, head: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's mean feature over its surest views, and the entropy of their mean prediction."""
        views = torch.stack([images.features(view) for view in (None, *images.views())], dim=1)
        kept = views.take_along_dim(surest_first(views @ head.T)[:, : max(1, self.views // 10), None], dim=1)
        return kept.mean(1).cpu(), torch.special.entr((kept @ head.T).softmax(-1).mean(1)).sum(-1).cpu()

    def fit(self, given: Given) -> Fitted:
        pool, head = given.unlabelled, given.zero_shot_head
        parts = [self._surest_views(pool[start : start + 1024], head) for start in range(0, len(pool), 1024)]
        features, entropies = map(torch.cat, zip(*parts, strict=True))
        head = head.cpu()
        classes, width = head.shape
        positive, negative = _Cache(classes, _POSITIVE_SLOTS, width), _Cache(classes, _NEGATIVE_SLOTS, width)
        doubted, labels = (
            torch.zeros(classes, _NEGATIVE_SLOTS, classes),
            torch.empty(len(features), dtype=torch.long),
        )
        for index in (
            range(len(features)) if given.is_stream else shuffled(len(features), given.seed, 0).tolist()
        ):
            feature = features[index]
            logits = head @ feature
            probabilities = logits.softmax(-1)
            label, entropy = int(logits.argmax()), float(entropies[index])
            positive.offer(label, entropy, feature)
            # Nats over a base-2 logarithm, as in the official code.
            if (
                0.2 < entropy / math.log2(classes) < 0.5
                and (slot := negative.offer(label, entropy, feature)) is not None
            ):
                doubted[label, slot] = ((probabilities > 0.03) & (probabilities < 1)).float()
            logits += self.cache_weight * positive.affinities(feature, self.sharpness).sum(-1)
            labels[index] = (
                logits
                - _NEGATIVE_WEIGHT * negative.affinities(feature, 1.0).flatten() @ doubted.flatten(0, 1)
            ).argmax()
        return self.labelled(given.unlabelled, labels.to(given.backbone.device), classes)

    def work(self, size: Size) -> Work:
        return Work(
            size.images * (0.01 + 1e-7 * size.classes * size.cost.feature_width), state_bytes=16 * size.images
        )
