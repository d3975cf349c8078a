"""This project's default without labels: zero-shot, improved by the votes of similar images.

Like Frolic, it adds a linear discriminant of the unlabelled images to CLIP's own scores.
"""

from awe_spec.methods import Fitted, Given, register
from awe_spec.methods.label_free.self_training import MOST_IMAGES, SelfTraining, trust_in
from awe_spec.methods.label_free.transductive import Transductive


@register("frolic-plus")
class FrolicPlus(SelfTraining, Transductive):
    """Gives a model that also classifies new images. With 64 images or fewer it is zero-shot."""

    version = 3
    tuned_on = frozenset({"caltech101", "digits", "dtd", "eurosat", "flowers102"})

    def fit(self, given: Given) -> Fitted:
        features = given.unlabelled.features()[:MOST_IMAGES]  # their order is random
        state = self.self_trained({"weight": given.zero_shot_head}, features, given.backbone)
        return Fitted(state, {"trust": trust_in(len(features))})
