"""Deep prompts: learned tokens in both towers, which are overwritten before each of the first blocks.

A state holds the text's first tokens as `context` and its later ones as `text_prompts`. The image's are
`image_prompts`, or else an affine map of the text's, by `coupling` and `coupling_bias`.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Given, Images, Size, State, Work
from awe_spec.methods.adapted_tower import hooked_features
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.prompts.context import TOKENS_A_CLASS, LearnedPrompts, LearnsPrompts
from awe_spec.models.encoders.families import lacks_hooks
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks


def image_hooks(state: State) -> Hooks:
    """Hooks that append the image's prompts to its tokens, if the state has any."""
    if "coupling" in state:
        text = torch.cat([state["context"][None], state["text_prompts"]])
        prompts = torch.baddbmm(state["coupling_bias"][:, None], text, state["coupling"].mT)
    elif "image_prompts" in state:
        prompts = state["image_prompts"]
    else:
        return NO_HOOKS

    def overwrite(block: int, tokens: Tensor, positions: Tensor) -> Tensor:
        if block >= len(prompts):
            return tokens
        others = tokens[:, : -prompts.shape[1]] if block else tokens
        return torch.cat([others, prompts[block].expand(len(tokens), -1, -1)], dim=1)

    return Hooks(tokens=overwrite)


class DeepPrompts(CoopRecipe, LearnsPrompts):
    """A method that trains prompts in both towers, by CoOp's recipe."""

    changes_tower = True

    depth: int = Field(9, ge=1, le=64)
    """How many blocks of each tower get prompts of their own."""
    batch_size: Count = 4

    def lacks(self, config: dict[str, Any]) -> str | None:
        blocks = [config.get(tower, {}).get("layers", 12) for tower in ("vision_cfg", "text_cfg")]
        return lacks_hooks(config) or (
            f"{self.depth} blocks in each tower" if min(blocks) < self.depth else None
        )

    def text_prompts(self, given: Given, words: str) -> State:
        """The first level starts at these words, and the others at random."""
        context = given.backbone.hooked_text().word_vectors(words)
        deeper = 0.02 * torch.randn(self.depth - 1, *context.shape)
        return {"context": context, "text_prompts": deeper.to(context.device)}

    def train_prompts(
        self, given: Given, state: State, loss_of: Callable[..., Tensor], **options: Any
    ) -> list[float]:
        """`loss_of` takes unit image features, class vectors, and then what a batch has beside its pixels."""
        tower = given.backbone.hooked_image().hooked(min(self.batch_size, len(given.shots)))
        prompts = LearnedPrompts(given.backbone, self.sequences(given, len(state["context"])))

        def backward(batch: tuple[Tensor, ...]) -> Tensor:
            features = F.normalize(tower.encode(batch[0], image_hooks(state)), dim=-1)
            loss = loss_of(
                features, prompts.class_vectors(state["context"], state["text_prompts"]), *batch[1:]
            )
            torch.autograd.backward(loss)
            return loss

        usual = {
            "batches": self.schedule(given).crops,
            "as_cuda_graph": not (tower.recomputes or prompts.recomputes),
        }
        return self.train(given, state, backward, **usual | options)

    def logits(self, state: State, images: Images) -> Tensor:
        return hooked_features(images, image_hooks(state)) @ state["weight"].T

    def work(self, size: Size) -> Work:
        forward = (
            self.batch_size * size.cost.image_gflop + size.classes * TOKENS_A_CLASS * size.cost.token_gflop
        )
        return self.work_at(size, 2.3 * forward)
