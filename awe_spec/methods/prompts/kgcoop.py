"""KgCoOp (Yao et al.): CoOp whose class vectors are held near those of the hand-written prompt."""

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Given, register
from awe_spec.methods.prompts.coop import Coop


@register("kgcoop")
class KgCoop(Coop):
    """Learns the prompt's context, with a penalty for leaving the zero-shot class vectors."""

    reads_class_vectors = True

    context_init: str | None = Field("a photo of a", pattern=r"\S")
    epochs: Count | None = 100
    batch_size: Count = 128
    penalty: NonNegativeFloat = 8.0
    """On one minus the mean cosine between the learned and the zero-shot class vectors."""

    def loss(self, given: Given, class_vectors: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        cosines = (class_vectors * given.class_vectors).sum(-1)
        return super().loss(given, class_vectors, features, labels) + self.penalty * (1 - cosines.mean())
