"""A predictor as stock towers and one linear head, which is what other libraries can run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.methods.adapted_tower import TOWER
from awe_spec.methods.base import Endpoint, Method, State
from awe_spec.methods.few_shot.fine_tune import FineTune
from awe_spec.methods.heads import LinearEndpoint
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import name_of

# Each of these applies `weight` and `bias` to unit features, after adding `visual.*` to the tower.
_LINEAR = (None, Endpoint.logits_along, LinearEndpoint.logits_along, FineTune.logits_along)


@dataclass(frozen=True)
class PlainModel:
    """At the predictor's alpha. The softmax of the head's output is the predictor's probabilities."""

    weight: Tensor
    bias: Tensor
    offsets: State
    """What training added to the first image tower, under the names that the whole model has for them."""

    @classmethod
    def of(cls, classifier: Predictor) -> PlainModel:
        kind = type(classifier.method)
        if kind.logits is not Method.logits or getattr(kind, "logits_along", None) not in _LINEAR:
            raise ModelError(
                f"{name_of(classifier.method)} classifies with code of its own, so only awe-spec can run it. "
                "Leave out --format, or use a method such as gda-plus, frolic-plus, lp or ft."
            )
        state = classifier.weights
        weight = state["weight"].float()
        bias = state.get("bias", torch.zeros(len(weight))).float()
        offsets = {name: each for name, each in state.items() if name.startswith(TOWER)}
        return cls(weight / classifier.temperature, bias / classifier.temperature, offsets)

    def moved(self, pretrained: State) -> State:
        """A model's weights, with the offsets added."""
        return pretrained | {name: pretrained[name] + offset for name, offset in self.offsets.items()}
