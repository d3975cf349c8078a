"""The optimiser settings that the AWE paper's two endpoints share."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from awe_spec.core.settings import Count
from awe_spec.methods import Endpoint
from awe_spec.methods.training import cosine


class AweRecipe(Endpoint):
    """A method trained with AdamW, as in the AWE paper."""

    lr: PositiveFloat
    steps: Count = 2000
    """AdamW steps, whatever the number of shots."""
    warmup_steps: NonNegativeInt = Field(default_factory=lambda settings: settings.get("steps", 0) // 10)
    """A tenth of `steps` unless set."""
    batch_size: Count = 128
    """The whole set when that is smaller."""
    weight_decay: NonNegativeFloat = 0.1
    max_grad_norm: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _warms_up_in_time(self) -> AweRecipe:
        if self.warmup_steps > self.steps:
            raise ValueError(
                f"warmup_steps ({self.warmup_steps}) is more than steps ({self.steps}). Lower it"
            )
        return self

    def rate(self, step: int) -> float:
        return self.lr * cosine(step, self.steps, self.warmup_steps)
