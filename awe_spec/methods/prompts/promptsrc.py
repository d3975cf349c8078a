"""PromptSRC (Khattak et al.): deep prompts that are held near frozen CLIP, and averaged over epochs."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.data.catalogue.imagenet import prompt_ensemble
from awe_spec.data.text import fill
from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.prompts.context import TOKENS_A_CLASS
from awe_spec.methods.prompts.deep import DeepPrompts

_TEACHER_TEMPLATES = 60  # the first of OpenAI's 80


@register("promptsrc")
class PromptSrc(DeepPrompts):
    """Learns independent prompts in both towers, with the frozen model as their teacher."""

    epochs: Count | None = 20
    lr: PositiveFloat = 0.0025
    text_penalty: NonNegativeFloat = 25.0
    image_penalty: NonNegativeFloat = 10.0
    average_at: PositiveFloat = 15.0
    """The prompts after each epoch are averaged with Gaussian weights, which peak at this epoch."""
    average_over: PositiveFloat = 1.0
    """The standard deviation of those weights, in epochs."""

    def fit(self, given: Given) -> Fitted:
        state, epochs = self.text_prompts(given, "a photo of a"), self.schedule(given)
        shape = self.depth, len(state["context"]), given.backbone.hooked_image().shape[1]
        state["image_prompts"] = 0.02 * torch.randn(shape).to(given.backbone.device)
        averages = {name: torch.zeros_like(each.requires_grad_()) for name, each in state.items()}
        weights = (
            -0.5 * ((torch.arange(epochs.count) + 1 - self.average_at) / self.average_over) ** 2
        ).softmax(0)
        sentences = fill(prompt_ensemble()[:_TEACHER_TEMPLATES], given.classes)
        teacher = F.normalize(given.raw_class_vectors(sentences), dim=-1)

        def batches(steps: range) -> Iterator[tuple[Tensor, ...]]:
            # The teacher's image features are those of the same crops, cached and shared with other methods.
            for crops, (frozen, _) in zip(epochs.crops(steps), epochs.batches(steps), strict=True):
                yield *crops, frozen

        def loss_of(features: Tensor, class_vectors: Tensor, labels: Tensor, frozen: Tensor) -> Tensor:
            own = (given.logit_scale * features @ class_vectors.T).log_softmax(-1)
            taught = (given.logit_scale * frozen @ teacher.T).log_softmax(-1)
            return (
                F.nll_loss(own, labels)
                + self.text_penalty * F.l1_loss(class_vectors, teacher)
                + self.image_penalty * F.l1_loss(features, frozen)
                + (taught.exp() * (taught - own)).mean()
            )

        def add_to_average(step: int) -> None:
            epoch, place = divmod(step, epochs.steps_each)
            for name in averages if place == epochs.steps_each - 1 else ():
                averages[name].add_(state[name].detach(), alpha=float(weights[epoch]))

        resumable = state | {f"average.{name}": each for name, each in averages.items()}
        losses = self.train_prompts(given, resumable, loss_of, batches=batches, after_step=add_to_average)
        with torch.no_grad():
            return Fitted(self.state_for(averages, given), losses=losses)

    def work(self, size: Size) -> Work:
        teacher, work = (
            _TEACHER_TEMPLATES * size.classes * TOKENS_A_CLASS * size.cost.token_gflop,
            super().work(size),
        )
        return work._replace(gflop=work.gflop + teacher)
