"""CLIP-LoRA (Zanella and Ben Ayed): low-rank updates to query, key and value in both towers."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import ClassText, Endpoint, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.adapted_tower import TOWER, tower_logits
from awe_spec.methods.base import interpolate
from awe_spec.methods.prompts.context import packed, unpacked
from awe_spec.methods.training import augmented_batches, cosine_to_a_floor, descend, optimise
from awe_spec.models.encoders.families import lacks_hooks
from awe_spec.models.encoders.hooks import Hooks
from awe_spec.models.encoders.text import unit_means
from awe_spec.models.preprocess import STRONG


@register("clip-lora")
class ClipLora(Endpoint):
    """`down` has the shape (blocks, 3, rank, width), and `up` (blocks, 3, width, rank)."""

    changes_tower = True
    version = 2
    # Every step passes through every prompt, so ImageNet's 80 would take 80 times as long.
    prompts_by_default = ("a photo of a {}.",)

    steps: Count | None = None
    """By default 500 for each shot."""
    batch_size: Count = 32
    lr: PositiveFloat = 2e-4
    rank: int = Field(2, ge=1, le=256)
    dropout: float = Field(0.25, ge=0, lt=1)

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_hooks(config)

    def fit(self, given: Given) -> Fitted:
        image, text, device = (
            given.backbone.hooked_image(),
            given.backbone.hooked_text(),
            given.backbone.device,
        )
        words = self.state_for({}, given)
        prompts, counts = text.prompts(unpacked(words["tokens"]), many=True), words["sentences"].tolist()
        tower = image.hooked(min(self.batch_size, len(given.shots)))
        factors: State = {}
        hooks = {}
        for name, (blocks, width) in (("image", image.shape), ("text", text.shape)):
            down = (
                ((2 * torch.rand(blocks, 3, self.rank, width) - 1) / width**0.5).to(device).requires_grad_()
            )
            up = torch.zeros_like(down.mT, memory_format=torch.contiguous_format).requires_grad_()
            factors |= {f"{name}.down": down, f"delta.{name}.up": up}
            hooks[name] = self._hooks(down, up, self.dropout)

        def loss_of(batch: tuple[Tensor, Tensor]) -> Tensor:
            pixels, labels = batch
            features = tower.encode(pixels, hooks["image"])
            texts = unit_means(prompts.encode(hooks=hooks["text"]), counts)
            return F.cross_entropy(given.logit_scale * F.normalize(features, dim=-1) @ texts.T, labels)

        steps = self.steps or 500 * given.shots.k
        losses = optimise(
            given,
            factors,
            torch.optim.AdamW(list(factors.values()), weight_decay=0.01),
            steps,
            cosine_to_a_floor(self.lr, steps),
            lambda remaining: augmented_batches(given, STRONG, self.batch_size, remaining),
            descend(loss_of),
            as_cuda_graph=not (tower.recomputes or prompts.recomputes),
        )
        return Fitted(factors | words, losses=losses)

    def _hooks(self, down: Tensor, up: Tensor, dropout: float) -> Hooks:
        def adapter(block: int, inputs: Tensor) -> Tensor:
            pairs = zip(down[block], up[block] / self.rank**0.5, strict=True)
            return torch.cat([F.dropout(inputs, dropout) @ a.T @ b.T for a, b in pairs], dim=-1)

        return Hooks(adapter=adapter)

    def logits_along(self, state: State, images: Images, alphas: Sequence[float]) -> Tensor:
        backbone = images.backbone
        prompts = backbone.hooked_text().prompts(unpacked(state["tokens"]), many=True, training=False)

        def state_at(alpha: float) -> State:
            mixed = interpolate(state, alpha)
            texts = prompts.encode(hooks=self._hooks(mixed["text.down"], mixed["text.up"], 0.0))
            matrices = (mixed["image.up"] @ mixed["image.down"]).flatten(1, 2) / self.rank**0.5
            offsets = backbone.hooked_image().adapter_offsets(matrices)
            head = backbone.logit_scale * unit_means(texts, state["sentences"].tolist())
            return {"weight": head} | {TOWER + name: each for name, each in offsets.items()}

        return tower_logits(images, alphas, state_at)

    def state_for(self, state: State, text: ClassText) -> State:
        sequences = text.backbone.hooked_text().token_sequences(
            [one for each in text.sentences for one in each]
        )
        return state | {
            "tokens": packed(sequences),
            "sentences": torch.tensor(list(map(len, text.sentences))),
        }

    def trained_parameters(self, state: State) -> int:
        return 2 * super().trained_parameters(state)  # each `down` is as large as its `up`

    def work(self, size: Size) -> Work:
        forward = (
            min(self.batch_size, size.images) * size.cost.image_gflop
            + 5 * size.classes * size.cost.token_gflop
        )
        return Work(
            2.3 * (self.steps or 500 * size.images // size.classes) * forward, state_bytes=self.rank << 19
        )
