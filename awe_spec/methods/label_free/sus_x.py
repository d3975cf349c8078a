"""SuS-X (Udandarao et al.): a cache of generated or retrieved images, in place of shots."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.methods import Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.label_free.transductive import Transductive
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import LOGITS_AT_ONCE
from awe_spec.models.linear import large_linear

_SIGNATURE_TEMPERATURE = 0.5
_GRID = [
    low + (high - low) * torch.arange(n) / n for low, high, n in ((0.1, 50, 20), (1, 50, 200), (0.1, 30, 50))
]


@register("sus-x")
class SusX(Transductive, HasOfficialSetting):
    """Adds the votes of similar support images to zero-shot."""

    takes_joined_encoders = True
    uses = frozenset({"support", "unlabelled"})

    cache_weight: NonNegativeFloat = 0.1
    sharpness: PositiveFloat = 1.0
    divergence_weight: NonNegativeFloat = 0.1

    def fit(self, given: Given) -> Fitted:
        keys, labels, texts = given.support.features(), given.support.labels, given.class_vectors
        counts = torch.bincount(labels)
        shares = (counts.float().mean() / counts)[labels]  # or the largest class would win every image
        signatures = _log_signatures(keys, texts)
        # Divergences are mapped onto the range of the cosines. Only the slope tells classes apart.
        extremes, scaled = [], texts / _SIGNATURE_TEMPERATURE
        normalisers = (keys @ scaled.T).logsumexp(-1)
        for part in _parts(given.unlabelled.features(), keys):
            own = _log_signatures(part, texts)
            # A key's signature is linear in the key but for its normaliser, so no product is over classes.
            least, most = large_linear(-own.exp() @ scaled, keys, normalisers).aminmax(dim=-1)
            entropies = torch.special.entr(own.exp()).sum(-1)
            cosines = large_linear(part, keys).aminmax()
            extremes.append(torch.stack([*cosines, (least - entropies).min(), (most - entropies).max()]))
        lows, highs = torch.stack(extremes)[:, ::2].amin(0), torch.stack(extremes)[:, 1::2].amax(0)
        slope = (highs - lows)[0] / (highs - lows)[1].clamp(min=1e-12)
        sums = keys.new_zeros(len(texts), len(texts)).index_add_(0, labels, shares[:, None] * signatures)
        state = {
            "weight": given.zero_shot_head,
            "texts": texts,
            "keys": keys,
            "labels": labels,
            "shares": shares,
            "signatures": slope * (sums - sums.mean(0)),
            "mix": keys.new_tensor([self.cache_weight, self.sharpness, self.divergence_weight]),
        }
        if self.official:
            state["mix"] = _search(state, given.val.features(), given.val.labels)
        names = ("cache_weight", "sharpness", "divergence_weight")
        return Fitted(state, dict(zip(names, state["mix"].tolist(), strict=True)))

    def logits(self, state: State, images: Images) -> Tensor:
        weight, sharpness, divergence_weight = state["mix"]
        features = images.features()
        exponents = (
            large_linear(state["keys"], sharpness * part, -sharpness.repeat(len(part)))
            for part in _parts(features, state["keys"])
        )
        cache = torch.cat([_cache(state, each) for each in exponents])
        return features @ state["weight"].T + weight * cache + divergence_weight * _agreement(state, features)

    def work(self, size: Size) -> Work:
        keys = 100 * size.classes * size.cost.feature_width  # at the authors' 100 images a class
        return Work(6e-9 * size.images * keys, state_bytes=4 * keys, gflop_per_image=2e-9 * keys)


def _parts(rows: Tensor, against: Tensor) -> tuple[Tensor, ...]:
    return rows.split(max(1, LOGITS_AT_ONCE // len(against)))


def _log_signatures(features: Tensor, texts: Tensor) -> Tensor:
    return (features @ texts.T / _SIGNATURE_TEMPERATURE).log_softmax(-1)


def _cache(state: State, exponents: Tensor) -> Tensor:
    """Each class's votes for each image, from exponents of shape (keys, images), which it overwrites."""
    labels, order = state["labels"].sort(stable=True)
    starts = torch.searchsorted(labels, torch.arange(len(state["texts"]), device=labels.device))
    return F.embedding_bag(
        order, exponents.exp_(), starts, mode="sum", per_sample_weights=state["shares"][order]
    ).T


def _agreement(state: State, features: Tensor) -> Tensor:
    """Minus each class's summed divergence, but for a term that all classes share."""
    return _log_signatures(features, state["texts"]).exp() @ state["signatures"].T


def _search(state: State, features: Tensor, labels: Tensor) -> Tensor:
    weights, sharpnesses, divergence_weights = grid = [each.to(features.device) for each in _GRID]
    correct = features.new_zeros([len(each) for each in grid])
    at_once = max(1, LOGITS_AT_ONCE // max(len(state["keys"]), len(divergence_weights) * len(state["texts"])))
    for part, truth in zip(features.split(at_once), labels.split(at_once), strict=True):
        rest = part @ state["weight"].T + divergence_weights[:, None, None] * _agreement(state, part)
        gaps = state["keys"] @ part.T - 1
        for column, sharpness in enumerate(sharpnesses):
            cache = _cache(state, sharpness * gaps)
            for row, weight in enumerate(weights):
                correct[row, column] += ((rest + weight * cache).argmax(-1) == truth).sum(-1)
    best = torch.unravel_index(correct.argmax(), correct.shape)
    return torch.stack([values[place] for values, place in zip(grid, best, strict=True)])
