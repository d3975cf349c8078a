"""CLIP as it comes: the class whose text is nearest to the image."""

import torch

from awe_spec.methods import ClassText, Fitted, Given, Method, State, register


@register("zero-shot")
class ZeroShot(Method):
    """Classifies by the class vectors alone."""

    uses = frozenset()
    takes_joined_encoders = True

    def fit(self, given: Given) -> Fitted:
        return Fitted(self.state_for({}, given))

    def state_for(self, state: State, text: ClassText) -> State:
        head = text.zero_shot_head
        return {"weight": head} | (
            {"bias": torch.full_like(head[:, 0], text.logit_bias)} if text.logit_bias else {}
        )


@register("descriptions")
class Descriptions(ZeroShot):
    """CuPL and its kin: each class is the mean of sentences that describe it."""

    text = "descriptions"
