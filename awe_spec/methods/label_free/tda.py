"""TDA (Karmanov et al.): caches of confident and of doubtful images, filled as the test set streams by."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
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
_IMAGES_AT_ONCE = 512
# The official weight and sharpness.
_OFFICIAL = {
    "caltech101": (5, 5), "eurosat": (4, 8), "flowers102": (1, 5), "dtd": (2, 3), "fgvc_aircraft": (2, 2),
    "food101": (1, 1), "oxford_pets": (2, 7), "stanford_cars": (1, 7), "sun397": (2, 3), "ucf101": (3, 8),
    "imagenet_r": (1, 8), "imagenet_v2": (1, 8), "imagenet_sketch": (2.363, 7.45),
}  # fmt: skip
_WITH_VIEWS = ("imagenet_a", "imagenet_r", "imagenet_sketch", "imagenet_v2")


def _leaving_times(labels: Tensor, entropies: Tensor, offered: Tensor, slots: int) -> Tensor:
    """When each image of the stream leaves a cache that keeps each class's lowest entropies.

    One that is never admitted leaves as it arrives. What a cache holds depends only on zero-shot, so
    this can be worked out ahead, and many images can then be scored at once.
    """
    leaves, held = list(range(len(labels))), defaultdict[int, list[int]](list)
    label_of, entropy_of = labels.tolist(), entropies.tolist()
    for time in offered.nonzero()[:, 0].tolist():
        own = held[label_of[time]]
        if len(own) == slots:
            worst = max(own, key=entropy_of.__getitem__)
            if entropy_of[time] >= entropy_of[worst]:
                continue
            own.remove(worst)
            leaves[worst] = time
        own.append(time)
        leaves[time] = len(leaves)
    return torch.tensor(leaves, device=labels.device)


def _affinities(stream: Tensor, times: Tensor, leaves: Tensor, sharpness: float) -> tuple[Tensor, Tensor]:
    """The images that are cached at any of these times, and their affinities with each time's image."""
    arrivals = torch.arange(len(stream), device=stream.device)
    held = arrivals[(arrivals <= times[-1]) & (leaves > arrivals.clamp(min=times[0]))]
    is_cached = (held <= times[:, None]) & (times[:, None] < leaves[held])
    return held, (stream[times] @ stream[held].T).sub_(1).mul_(sharpness).exp_().mul_(is_cached)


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
        kept = surest_first(logits := views @ head.T)[:, : max(1, self.views // 10), None]
        probabilities = logits.take_along_dim(kept, dim=1).softmax(-1).mean(1)
        return views.take_along_dim(kept, dim=1).mean(1), torch.special.entr(probabilities).sum(-1)

    def fit(self, given: Given) -> Fitted:
        pool, head = given.unlabelled, given.zero_shot_head
        starts, classes = range(0, len(pool), _IMAGES_AT_ONCE), len(head)
        parts = [self._surest_views(pool[start : start + _IMAGES_AT_ONCE], head) for start in starts]
        arrival = np.arange(len(pool)) if given.is_stream else shuffled(len(pool), given.seed, 0)
        order = torch.from_numpy(arrival).to(head.device)
        stream, entropies = (torch.cat(each)[order] for each in zip(*parts, strict=True))
        logits = stream @ head.T
        guesses, probabilities = logits.argmax(-1), logits.softmax(-1)
        doubted = (probabilities > 0.03) & (probabilities < 1)
        doubt = entropies / math.log2(classes)  # nats over a base-2 logarithm, as in the official code
        positive = _leaving_times(guesses, entropies, torch.ones_like(guesses), _POSITIVE_SLOTS)
        negative = _leaving_times(guesses, entropies, (doubt > 0.2) & (doubt < 0.5), _NEGATIVE_SLOTS)
        for start in starts:
            times = torch.arange(start, min(start + _IMAGES_AT_ONCE, len(pool)), device=head.device)
            part = logits[start : start + _IMAGES_AT_ONCE]
            held, affinities = _affinities(stream, times, positive, self.sharpness)
            part.index_add_(1, guesses[held], affinities, alpha=self.cache_weight)
            held, affinities = _affinities(stream, times, negative, 1.0)
            part.addmm_(affinities, doubted[held].float(), alpha=-_NEGATIVE_WEIGHT)
        return self.labelled(pool, logits.argmax(-1)[order.argsort()], classes)

    def work(self, size: Size) -> Work:
        return Work(
            2e-9 * size.images * size.classes * (7 * size.cost.feature_width + 2 * size.classes),
            state_bytes=16 * size.images,
        )
