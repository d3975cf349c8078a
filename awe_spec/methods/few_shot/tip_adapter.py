"""Tip-Adapter (Zhang et al.): zero-shot logits plus a cache of the shots, whose keys may be trained."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Features, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.fresh_views import Epochs, FreshViews
from awe_spec.methods.given import Use
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import LOGITS_AT_ONCE, cosine, descend, optimise
from awe_spec.models.linear import large_linear
from awe_spec.models.preprocess import MILD

# The official starting weight, and the upper ends of the search for sharpness and for weight.
_OFFICIAL = {
    "imagenet": (1.17, 7, 3), "caltech101": (3, 12, 5), "eurosat": (2, 12, 10), "flowers102": (10, 50, 50),
    "dtd": (2, 13, 13), "fgvc_aircraft": (5, 30, 30), "food101": (1.17, 10, 10), "oxford_pets": (1.17, 7, 3),
    "stanford_cars": (3, 20, 10), "sun397": (1.17, 12, 10), "ucf101": (3, 7, 3),
}  # fmt: skip
_HELD_OUT_QUERIES = 2000
_MIX = ("cache_weight", "sharpness")


class _Cache(HasOfficialSetting):
    takes_joined_encoders = True

    views: Count = 10
    """Random views averaged into each key."""
    max_cache_weight: PositiveFloat = 10.0
    """The upper end of the search for `cache_weight`."""
    max_sharpness: PositiveFloat = 12.0
    """The upper end of the search for `sharpness`."""

    def logits(self, state: State, images: Images) -> Tensor:
        return torch.cat([_logits(state, part) for part in _parts(images.features(), state)])

    def _features(self, views: int, searches_shots: bool) -> dict[Use, Features]:
        return {"shots": Features(searches_shots, MILD, views, centres_of_first=_HELD_OUT_QUERIES)}

    def _official_settings(self, starting_weight: str) -> dict[str, dict[str, Any]]:
        names = starting_weight, "max_sharpness", "max_cache_weight"
        return {
            dataset: dict(zip(names, map(float, values), strict=True))
            for dataset, values in _OFFICIAL.items()
            if self.official
        }

    def _state(self, given: Given, weight: float, sharpness: float) -> State:
        """Keys are laid out as (classes, k, width). `present` is 0 where a class is short."""
        shots = given.shots
        total = sum(
            map(shots.images.raw_features, shots.views()[: self.views]),
            torch.zeros(()),
        )
        slots = [(shots.labels == label).nonzero()[:, 0] for label in range(len(given.classes))]
        places = torch.nn.utils.rnn.pad_sequence(slots, batch_first=True, padding_value=-1)
        return {
            "weight": given.zero_shot_head,
            "keys": F.normalize(total, dim=-1)[places],
            "present": (places >= 0).float(),
            "places": places,
            "mix": torch.tensor([weight, sharpness], device=places.device),
        }

    def _grid(self, sharpnesses: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """The weights and the sharpnesses to try."""
        return (
            0.1 + torch.arange(20, device=device) * (self.max_cache_weight - 0.1) / 20,
            0.1 + torch.arange(sharpnesses, device=device) * (self.max_sharpness - 0.1) / sharpnesses,
        )

    def _search_shots(self, state: State, given: Given, score: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        shots, queries = given.shots, slice(_HELD_OUT_QUERIES)
        features, grid = shots.images[queries].features(), self._grid(20, shots.labels.device)
        return _search(state, features, shots.labels[queries], *grid, score, own_keys=True)

    def _finish(self, state: State, given: Given, losses: list[float]) -> Fitted:
        if self.official:
            grid = self._grid(200, given.val.labels.device)
            state["mix"] = _search(state, given.val.features(), given.val.labels, *grid, _is_correct)
        return Fitted(state, dict(zip(_MIX, state["mix"].tolist(), strict=True)), losses)


def _search(
    state: State,
    features: Tensor,
    labels: Tensor,
    weights: Tensor,
    sharpnesses: Tensor,
    score: Callable[[Tensor, Tensor], Tensor],
    own_keys: bool = False,
) -> Tensor:
    """The (weight, sharpness) of highest total score. Ties go to the smallest sharpness, then weight.

    With `own_keys`, the images are the first shots, and each is scored without its own key.
    """
    totals = features.new_zeros(len(sharpnesses), len(weights))
    for rows in _parts(torch.arange(len(labels), device=labels.device), state):
        zero_shot, present = features[rows] @ state["weight"].T, state["present"]
        gaps = large_linear(features[rows], state["keys"].flatten(0, 1)).sub_(1).unflatten(1, present.shape)
        # A class's other keys count for more, to make up for the one that is left out.
        left = present * (state["places"] != rows[:, None, None]) if own_keys else present
        shares = present.sum(-1) / left.sum(-1).clamp(min=1)
        gaps.masked_fill_(left == 0, -torch.inf)
        for index, sharpness in enumerate(sharpnesses):
            cache = (sharpness * gaps).exp_().sum(-1).mul_(shares)
            totals[index] += score(torch.addcmul(zero_shot, weights[:, None, None], cache), labels[rows]).sum(
                -1
            )
    best = int(totals.argmax())
    return torch.stack([weights[best % len(weights)], sharpnesses[best // len(weights)]])


def _is_correct(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.argmax(-1) == labels


def _parts(rows: Tensor, state: State) -> Iterator[Tensor]:
    return iter(
        rows.split(max(1, LOGITS_AT_ONCE // max(state["present"].numel(), 20 * len(state["weight"]))))
    )


def _logits(state: State, features: Tensor) -> Tensor:
    (weight, sharpness), present = state["mix"], state["present"]
    # The product gives the whole exponent, sharpness * (cosine - 1), and minus infinity for an absent key.
    exponents = large_linear(
        sharpness * features, state["keys"].flatten(0, 1), present.log().flatten() - sharpness
    )
    return features @ state["weight"].T + weight * exponents.exp_().unflatten(1, present.shape).sum(-1)


@register("tip-adapter")
class TipAdapter(_Cache):
    """Adds the votes of similar shots to zero-shot, with no training."""

    cache_weight: NonNegativeFloat = 1.17
    """The paper's alpha, where nothing is searched."""
    sharpness: PositiveFloat = 1.0
    """The paper's beta, where nothing is searched."""
    leave_one_out: bool = True
    """Choose weight and sharpness by classifying each shot with the others. Needs two shots.
    Off by default when either of them is set."""

    @model_validator(mode="before")
    @classmethod
    def _set_values_end_the_search(cls, written: Any) -> Any:
        if isinstance(written, dict) and written.keys() & set(_MIX) and not written.get("official"):
            return {"leave_one_out": False} | written
        return written

    def published_settings(self) -> dict[str, dict[str, Any]]:
        return self._official_settings("cache_weight")

    def idle_settings(self) -> dict[str, str]:
        if self.official:
            return dict.fromkeys((*_MIX, "leave_one_out"), "`official` searches the validation split")
        if self.leave_one_out:
            return dict.fromkeys(_MIX, "`leave_one_out` chooses it")
        return {f"max_{name}": "nothing is searched without `leave_one_out`" for name in _MIX}

    def _searches_shots(self, k: int) -> bool:
        return self.leave_one_out and k > 1 and not self.official

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return self._features(self.views, self._searches_shots(size.k))

    def fit(self, given: Given) -> Fitted:
        state = self._state(given, self.cache_weight, self.sharpness)
        if self._searches_shots(given.shots.k):
            state["mix"] = self._search_shots(state, given, _is_correct)
        return self._finish(state, given, [])

    def work(self, size: Size) -> Work:
        return Work(state_bytes=4 * size.images * size.cost.feature_width)


@register("tip-adapter-f")
class TipAdapterF(_Cache, FreshViews):
    """Weight and sharpness scale the keys' effect on the logits, so they are chosen before training."""

    version = 2
    tuned_on = frozenset({"eurosat", "caltech101"})

    cache_weight: NonNegativeFloat | None = None
    """The paper's alpha. By default it is chosen."""
    sharpness: PositiveFloat | None = None
    """The paper's beta. By default it is chosen."""
    starting_weight: PositiveFloat = 1.17
    """With `official`, the weight that the keys train at, before the search."""
    epochs: Count = 20
    batch_size: Count = 256
    lr: PositiveFloat = 1e-3

    def published_settings(self) -> dict[str, dict[str, Any]]:
        published = self._official_settings("starting_weight")
        return published and published | {"eurosat": published["eurosat"] | {"epochs": 100}}

    def idle_settings(self) -> dict[str, str]:
        idle = {f"max_{name}": f"`{name}` is set" for name in _MIX if getattr(self, name) is not None}
        if self.cache_weight is not None or not self.official:
            idle["starting_weight"] = "it is for `official`, when `cache_weight` is not set"
        return idle

    def _searches_shots(self, k: int) -> bool:
        return k > 1 and not self.official

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return self._features(max(self.views, self.views_in(self.epochs)), self._searches_shots(size.k))

    def trained_parameters(self, state: State) -> int:
        return int(state["present"].sum()) * state["keys"].shape[-1]

    def fit(self, given: Given) -> Fitted:
        state = self._state(given, *self._starting_mix())
        if self._searches_shots(given.shots.k):
            # Accuracy ties on so few images, and often picks a cache too weak to train. The likelihood
            # does not. A class with one shot has no key left to be held out against, so it has no say.
            has_other_keys = state["present"].sum(-1) > 1

            def log_likelihood(logits: Tensor, labels: Tensor) -> Tensor:
                own = logits.take_along_dim(labels[None, :, None], -1)[..., 0]
                return (own - logits.logsumexp(-1)) * has_other_keys[labels]

            state["mix"] = self._search_shots(state, given, log_likelihood)
        keys = state["keys"].requires_grad_()
        epochs = Epochs(given, self.epochs, self.views_in(self.epochs), self.batch_size, drop_last=False)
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

    def _starting_mix(self) -> tuple[float, float]:
        """The authors' values, or else the middle of the search. One shot leaves nothing to search on."""
        weight, sharpness = (
            (self.starting_weight, 1.0)
            if self.official
            else (self.max_cache_weight / 2, self.max_sharpness / 2)
        )
        return weight if self.cache_weight is None else self.cache_weight, self.sharpness or sharpness

    def _grid(self, sharpnesses: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """A value that was set is the only one tried."""
        weights, betas = super()._grid(sharpnesses, device)
        return (
            weights if self.cache_weight is None else weights.new_tensor([self.cache_weight]),
            betas if self.sharpness is None else betas.new_tensor([self.sharpness]),
        )

    def work(self, size: Size) -> Work:
        keys = size.images * size.cost.feature_width
        return Work(4e-9 * self.epochs * size.images * keys, 4 * keys)
