"""A few shots and many unlabelled images: `gda-plus`, improved by the votes of similar images."""

import torch
from pydantic import NonNegativeFloat

from awe_spec.methods import Fitted, Given, register
from awe_spec.methods.few_shot.gda_plus import GdaPlus
from awe_spec.methods.label_free.self_training import MOST_IMAGES, SelfTraining, trust_in


@register("gda-pool")
class GdaPool(SelfTraining, GdaPlus):
    """The shots vote too, always for their own class. Its model classifies new images one by one."""

    version = 1
    uses = frozenset({"shots", "unlabelled"})

    regression_weight: NonNegativeFloat = 12.0
    neighbour_weight: NonNegativeFloat = 8.0

    def fit(self, given: Given) -> Fitted:
        start = super().fit(given)
        head = {name: tensor.to(given.backbone.device) for name, tensor in start.state.items()}
        features = torch.cat([given.shots.features(), given.unlabelled.features()[:MOST_IMAGES]])
        state = self.self_trained(head, features, given.backbone, given.shots.labels)
        return Fitted(state, start.metrics | {"trust": trust_in(len(features))})
