"""ZERO (Farina et al.): an image's most confident views vote."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.methods import Images, State, register
from awe_spec.methods.test_time.views import OneImageAtATime, surest_first


@register("zero")
class Zero(OneImageAtATime):
    """Trains nothing. The class with the most votes wins."""

    gives_probabilities = False

    kept: float = Field(0.3, gt=0, le=1)
    """The share of the views that vote. Its first release had 0.1."""

    def logits(self, state: State, images: Images) -> Tensor:
        logits = self.viewed(state, images).features() @ state["weight"].T
        return F.one_hot(vote(logits, max(1, int(self.kept * self.views))), logits.shape[-1]).float()


def vote(logits: Tensor, voters: int) -> Tensor:
    """Each image's class, from logits of shape (images, views, classes)."""
    logits = logits.take_along_dim(surest_first(logits)[..., None], dim=1)
    choices = logits.argmax(-1)
    votes = torch.zeros_like(logits[:, 0]).scatter_add_(
        1, choices[:, :voters], torch.ones_like(logits[:, :voters, 0])
    )
    tied = votes == votes.amax(-1, keepdim=True)
    # A tie goes to the surest discarded view that chose one of the tied classes. If none did, the surest
    # discarded view chooses among them.
    discarded = slice(min(voters, logits.shape[1] - 1), None)
    decider = tied.gather(1, choices[:, discarded]).byte().argmax(-1)
    scores = logits[:, discarded].take_along_dim(decider[:, None, None], dim=1)[:, 0]
    return scores.masked_fill(~tied, -torch.inf).argmax(-1)
