"""Tip-Adapter (Zhang et al.): zero-shot logits plus a cache of the shots, whose keys may be trained."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.fresh_views import Epochs, FreshViews
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import LOGITS_AT_ONCE, cosine, descend, optimise
from awe_spec.models.preprocess import MILD, View

# The official starting weight, and the upper ends of the search for sharpness and for weight.
_OFFICIAL = {
    "imagenet": (1.17, 7, 3), "caltech101": (3, 12, 5), "eurosat": (2, 12, 10), "flowers102": (10, 50, 50),
    "dtd": (2, 13, 13), "fgvc_aircraft": (5, 30, 30), "food101": (1.17, 10, 10), "oxford_pets": (1.17, 7, 3),
    "stanford_cars": (3, 20, 10), "sun397": (1.17, 12, 10), "ucf101": (3, 7, 3),
}  # fmt: skip
_HELD_OUT_QUERIES = 2000


class _Cache(HasOfficialSetting):
    views: Count = 10
    """Random views averaged into each key."""
    cache_weight: NonNegativeFloat = 1.17
    """The paper's alpha, where nothing is searched."""
    sharpness: PositiveFloat = 1.0
    """The paper's beta, where nothing is searched."""
    max_cache_weight: PositiveFloat = 10.0
    max_sharpness: PositiveFloat = 12.0

    def published_settings(self) -> dict[str, dict[str, Any]]:
        names = "cache_weight", "max_sharpness", "max_cache_weight"
        return {
            dataset: dict(zip(names, map(float, values), strict=True))
            for dataset, values in _OFFICIAL.items()
            if self.official
        }

    def logits(self, state: State, images: Images) -> Tensor:
        return torch.cat([_logits(state, part) for part in _parts(images.features(), state)])

    def _state(self, given: Given) -> State:
        """Keys are laid out as (classes, k, width). `present` is 0 where a class is short."""
        shots = given.shots
        total = sum(
            (shots.images.raw_features(View(MILD, given.seed, number)) for number in range(self.views)),
            torch.zeros(()),
        )
        slots = [(shots.labels == label).nonzero()[:, 0] for label in range(len(given.classes))]
        places = torch.nn.utils.rnn.pad_sequence(slots, batch_first=True, padding_value=-1)
        mix = torch.tensor([self.cache_weight, self.sharpness], device=places.device)
        return {
            "weight": given.zero_shot_head,
            "keys": F.normalize(total, dim=-1)[places],
            "present": (places >= 0).float(),
            "places": places,
            "mix": mix,
        }

    def _search(
        self, state: State, features: Tensor, labels: Tensor, sharpnesses: int, own_keys: bool = False
    ) -> Tensor:
        """The best (weight, sharpness) on the grid. Ties go to the smallest sharpness, then weight.

        With `own_keys`, the images are the first shots, and each is scored without its own key.
        """
        device = features.device
        weights = 0.1 + torch.arange(20, device=device) * (self.max_cache_weight - 0.1) / 20
        betas = 0.1 + torch.arange(sharpnesses, device=device) * (self.max_sharpness - 0.1) / sharpnesses
        correct = torch.zeros(len(betas), len(weights), device=device)
        for rows in _parts(torch.arange(len(labels), device=device), state):
            zero_shot, distances, present = (
                features[rows] @ state["weight"].T,
                _distances(state, features[rows]),
                state["present"],
            )
            if own_keys:  # the class's other keys count for more, to make up its number
                others = present * (state["places"] != rows[:, None, None])
                present = others * present.sum(-1, keepdim=True) / others.sum(-1, keepdim=True).clamp(min=1)
            for index, beta in enumerate(betas):
                cache = ((-beta * distances).exp_() * present).sum(-1)
                correct[index] += (
                    (zero_shot + weights[:, None, None] * cache).argmax(-1) == labels[rows]
                ).sum(-1)
        best = int(correct.argmax())
        return torch.stack([weights[best % len(weights)], betas[best // len(weights)]])

    def _finish(self, state: State, given: Given, losses: list[float]) -> Fitted:
        if self.official:
            state["mix"] = self._search(state, given.val.features(), given.val.labels, 200)
        return Fitted(
            state, dict(zip(("cache_weight", "sharpness"), state["mix"].tolist(), strict=True)), losses
        )


def _parts(rows: Tensor, state: State) -> Iterator[Tensor]:
    return iter(
        rows.split(max(1, LOGITS_AT_ONCE // max(state["present"].numel(), 20 * len(state["weight"]))))
    )


def _distances(state: State, features: Tensor) -> Tensor:
    return 1 - (features @ state["keys"].flatten(0, 1).T).unflatten(1, state["present"].shape)


def _logits(state: State, features: Tensor) -> Tensor:
    weight, sharpness = state["mix"]
    return features @ state["weight"].T + weight * (
        (-sharpness * _distances(state, features)).exp() * state["present"]
    ).sum(-1)


@register("tip-adapter")
class TipAdapter(_Cache):
    leave_one_out: bool = True
    """Choose weight and sharpness by classifying each shot with the others. Needs two shots."""

    def fit(self, given: Given) -> Fitted:
        state, shots = self._state(given), given.shots
        if self.leave_one_out and shots.k > 1 and not self.official:
            queries = slice(_HELD_OUT_QUERIES)
            state["mix"] = self._search(
                state, shots.images[queries].features(), shots.labels[queries], 20, own_keys=True
            )
        return self._finish(state, given, [])

    def work(self, size: Size) -> Work:
        return Work(views=self.views, state_bytes=4 * size.images * size.cost.feature_width)


@register("tip-adapter-f")
class TipAdapterF(_Cache, FreshViews):
    epochs: Count = 20
    batch_size: Count = 256
    lr: PositiveFloat = 1e-3

    def published_settings(self) -> dict[str, dict[str, Any]]:
        published = super().published_settings()
        return published and published | {"eurosat": published["eurosat"] | {"epochs": 100}}

    def fit(self, given: Given) -> Fitted:
        state = self._state(given)
        keys = state["keys"].requires_grad_()
        epochs = Epochs(
            given, MILD, self.epochs, self.views_in(self.epochs), self.batch_size, drop_last=False
        )
        losses = optimise(
            given,
            {"keys": keys},
            torch.optim.AdamW([keys], eps=1e-4, weight_decay=0.01),
            epochs.steps,
            lambda step: self.lr * cosine(step, epochs.steps),
            epochs.batches,
            descend(lambda batch: F.cross_entropy(_logits(state, batch[0]), batch[1])),
        )
        return self._finish(state | {"keys": keys.detach()}, given, losses)

    def work(self, size: Size) -> Work:
        keys = size.images * size.cost.feature_width
        return Work(
            4e-9 * self.epochs * size.images * keys, max(self.views, self.views_in(self.epochs)), 4 * keys
        )
