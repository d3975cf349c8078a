"""TDA (Karmanov et al.): caches of confident and of doubtful images, filled as the test set streams by."""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from awe_spec.methods import Features, Fitted, Given, Size, Work, register
from awe_spec.methods.given import NO_FEATURES, Use
from awe_spec.methods.label_free.transductive import LabelsThePool
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import shuffled

_POSITIVE_SLOTS, _NEGATIVE_SLOTS, _NEGATIVE_WEIGHT = 3, 2, 0.117
# The official weight and sharpness.
_OFFICIAL = {
    "caltech101": (5, 5), "eurosat": (4, 8), "flowers102": (1, 5), "dtd": (2, 3), "fgvc_aircraft": (2, 2),
    "food101": (1, 1), "oxford_pets": (2, 7), "stanford_cars": (1, 7), "sun397": (2, 3), "ucf101": (3, 8),
    "imagenet_r": (1, 8), "imagenet_v2": (1, 8), "imagenet_sketch": (2.363, 7.45),
}  # fmt: skip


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

    random = reads_streams = True  # the seed orders a pool that is not a stream

    cache_weight: NonNegativeFloat = 2.0
    sharpness: NonNegativeFloat = 5.0

    def published_settings(self) -> dict[str, dict[str, Any]]:
        return {
            dataset: {"cache_weight": float(weight), "sharpness": float(sharpness)}
            for dataset, (weight, sharpness) in _OFFICIAL.items()
            if self.official
        }

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {"val": NO_FEATURES}  # the published constants came from it, and it is not read again

    def fit(self, given: Given) -> Fitted:
        features, head = given.unlabelled.features().cpu(), given.zero_shot_head.cpu()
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
            label, entropy = int(logits.argmax()), float(torch.special.entr(probabilities).sum())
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
