"""What methods that learn from the unlabelled test images have in common."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import TrainingError
from awe_spec.methods import Fitted, Images, Method, State

_ROWS_FOR_CONFIDENCE = 8192  # the pool is in random order, so its start is a fair sample


class Transductive(Method):
    """A method that learns from the test images, without their labels."""

    uses = frozenset({"unlabelled"})


class LabelsThePool(Transductive):
    """Its outcome is a label for each image it was given, and no model for others."""

    gives_probabilities = classifies_new_images = False

    def labelled(self, images: Images, labels: Tensor, classes: int) -> Fitted:
        ids, order = images.ids().sort(stable=True)
        return Fitted({"ids": ids, "labels": labels[order], "classes": torch.tensor(classes)})

    def logits(self, state: State, images: Images) -> Tensor:
        ids = images.ids()
        places = torch.searchsorted(state["ids"], ids).clamp(max=len(state["ids"]) - 1)
        if not torch.equal(state["ids"][places], ids):
            raise TrainingError(
                "This method labels only the images that it was fitted on. Use frolic for new ones."
            )
        return F.one_hot(state["labels"][places], int(state["classes"])).float()


def confidence(logits: Tensor) -> float:
    return float(logits[:_ROWS_FOR_CONFIDENCE].softmax(-1).amax(-1).mean())


def matching_scale(logits: Tensor, target: float) -> float:
    """The factor that makes these logits as confident as `target` on average. More is always more."""
    logits, low, high = logits[:_ROWS_FOR_CONFIDENCE], -20.0, 20.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if confidence(logits * 2**middle) < target else (low, middle)
    return float(2 ** ((low + high) / 2))
