"""CLIP-LoRA (Zanella and Ben Ayed): low-rank updates to query, key and value in both towers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Endpoint, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.base import interpolate
from awe_spec.methods.learned_prompts import packed, unpacked
from awe_spec.methods.moved_tower import TOWER, tower_logits
from awe_spec.methods.training import augmented_batches, cosine, descend, optimise
from awe_spec.models.backbone import Backbone
from awe_spec.models.families import has_causal_text, has_plain_vit
from awe_spec.models.image_tower import encode_images
from awe_spec.models.linear import Linear, frozen_linear
from awe_spec.models.memory import bytes_of, must_recompute, room_for_activations
from awe_spec.models.preprocess import STRONG
from awe_spec.models.recomputation import recomputed
from awe_spec.models.text_tower import PromptTree, token_sequences, trees_that_fit, unit_means
from awe_spec.models.tower_training import vit_activation_bytes
from awe_spec.models.transformer import run_block

_FINAL_RATE = 1e-6


@register("clip-lora")
class ClipLora(Endpoint):
    """`down` has the shape (blocks, 3, rank, width), and `up` (blocks, 3, width, rank)."""

    changes_tower = True
    version = 2
    prompts_by_default: ClassVar[tuple[str, ...]] = ("a photo of a {}.",)
    """Its authors' one template. Every step passes through every prompt, so 80 take 80 times as long."""

    steps: Count | None = None
    """By default 500 for each shot."""
    batch_size: Count = 32
    lr: PositiveFloat = 2e-4
    rank: int = Field(2, ge=1, le=256)
    dropout: float = Field(0.25, ge=0, lt=1)

    def lacks(self, config: dict[str, Any]) -> str | None:
        return None if has_plain_vit(config) and has_causal_text(config) else "CLIP's own ViT and text tower"

    def fit(self, given: Given) -> Fitted:
        backbone, model = given.backbone, given.backbone.model
        sequences = token_sequences(backbone, [text for each in given.sentences for text in each])
        trees, counts = _trees(backbone, sequences), [len(each) for each in given.sentences]
        base = frozen_linear(backbone.precision, backbone.device, differentiable=True)
        factors: State = {}
        linears = {}
        for name, tower in (("image", model.visual), ("text", model)):
            blocks, width = len(tower.transformer.resblocks), tower.transformer.width
            down = (
                ((2 * torch.rand(blocks, 3, self.rank, width) - 1) / width**0.5)
                .to(backbone.device)
                .requires_grad_()
            )
            up = torch.zeros_like(down.mT, memory_format=torch.contiguous_format).requires_grad_()
            factors |= {f"{name}.down": down, f"delta.{name}.up": up}
            linears[name] = self._adapted(base, tower, down, up, self.dropout)

        # Each tower has half the room. One that needs more computes its activations twice.
        image_bytes = min(self.batch_size, len(given.shots)) * vit_activation_bytes(model.visual)
        many_images = must_recompute(2 * image_bytes, backbone.device, bytes_of(model))
        run = recomputed(run_block, random=True) if many_images else run_block

        def encode_tree(tree: PromptTree, _on_the_device: Tensor) -> Tensor:
            return tree.encode(model, linears["text"])

        encode_part = recomputed(encode_tree, random=True) if len(trees) > 1 else encode_tree

        def loss_of(batch: tuple[Tensor, Tensor]) -> Tensor:
            pixels, labels = batch
            features = encode_images(model.visual, pixels, backbone.precision, linears["image"], run)
            texts = unit_means(torch.cat([encode_part(tree, labels) for tree in trees]), counts)
            return F.cross_entropy(given.logit_scale * F.normalize(features, dim=-1) @ texts.T, labels)

        steps = self.steps or 500 * given.shots.k
        losses = optimise(
            given,
            factors,
            torch.optim.AdamW(list(factors.values()), weight_decay=0.01),
            steps,
            lambda step: _FINAL_RATE + (self.lr - _FINAL_RATE) * cosine(step, steps),
            lambda remaining: augmented_batches(given, STRONG, self.batch_size, remaining),
            descend(loss_of),
            replay=len(trees) == 1 and not many_images,
        )
        return Fitted(
            factors | {"tokens": packed(sequences), "sentences": torch.tensor(counts)}, losses=losses
        )

    def _adapted(self, base: Linear, tower: Any, down: Tensor, up: Tensor, dropout: float) -> Linear:
        blocks = {block.attn.in_proj_weight: index for index, block in enumerate(tower.transformer.resblocks)}

        def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            outputs = base(inputs, weight, bias)
            if weight not in blocks:
                return outputs
            pairs = zip(down[blocks[weight]], up[blocks[weight]] / self.rank**0.5, strict=True)
            return outputs + torch.cat([F.dropout(inputs, dropout) @ a.T @ b.T for a, b in pairs], dim=-1).to(
                outputs.dtype
            )

        return linear

    def logits_along(self, state: State, images: Images, alphas: Sequence[float]) -> Tensor:
        model, device = images.backbone.model, images.backbone.device
        trees, base = _trees(images.backbone, unpacked(state["tokens"])), frozen_linear("fp32", device)

        def state_at(alpha: float) -> State:
            mixed = interpolate(state, alpha)
            linear = self._adapted(base, model, mixed["text.down"], mixed["text.up"], 0.0)
            texts = torch.cat([tree.encode(model, linear) for tree in trees])
            offsets = (mixed["image.up"] @ mixed["image.down"]).flatten(1, 2) / self.rank**0.5
            head = model.logit_scale.exp() * unit_means(texts, state["sentences"].tolist())
            return {"weight": head} | {
                f"{TOWER}transformer.resblocks.{index}.attn.in_proj_weight": each
                for index, each in enumerate(offsets)
            }

        return tower_logits(images, alphas, state_at)

    def work(self, size: Size) -> Work:
        forward = (
            min(self.batch_size, size.images) * size.cost.image_gflop
            + 5 * size.classes * size.cost.token_gflop
        )
        return Work(
            2.3 * (self.steps or 500 * size.images // size.classes) * forward, state_bytes=self.rank << 19
        )


def _trees(backbone: Backbone, sequences: Sequence[Sequence[int]]) -> list[PromptTree]:
    room = room_for_activations(backbone.device, bytes_of(backbone.model))
    return trees_that_fit(backbone.model, sequences, backbone.device, room // 2)
