"""CLIP as it comes: the class whose text is nearest to the image."""

from awe_spec.methods import ClassText, Fitted, Given, Method, State, register


@register("zero-shot")
class ZeroShot(Method):
    """Classifies by the class vectors alone."""

    uses = frozenset()

    def fit(self, given: Given) -> Fitted:
        return Fitted({"weight": given.zero_shot_head})

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {"weight": text.zero_shot_head}


@register("descriptions")
class Descriptions(ZeroShot):
    """CuPL and its kin: each class is the mean of sentences that describe it."""

    text = "descriptions"
