"""A pretrained model on a device, loaded when first needed."""

import logging
from functools import cached_property, lru_cache
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from awe_spec.core.errors import ModelError
from awe_spec.models.device import Precision
from awe_spec.models.embedder import Embedder
from awe_spec.models.image_tower import without_projection
from awe_spec.models.memory import memory_of
from awe_spec.models.preprocess import Preprocess
from awe_spec.models.weights import Weights


class Backbone:
    """Its model is frozen and shared. Copy a tower before training it."""

    def __init__(
        self, weights: Weights, device: torch.device, precision: Precision, predicts_only: bool = False
    ) -> None:
        self._predicts_only = predicts_only
        self.weights = weights
        self.device = device
        self.precision: Precision = precision

    @cached_property
    def model(self) -> Any:
        # Building a Hugging Face text tower needs the network, and predicting never runs one.
        images_only = self._predicts_only and "hf_model_name" in self.weights.config["text_cfg"]
        return _load(self.weights, images_only).float().to(self.device).eval().requires_grad_(False)

    @cached_property
    def tokenizer(self) -> Any:
        try:
            return _tokenizer(self.weights.architecture, self.weights.key)
        except ImportError as cause:
            raise ModelError(
                f"{self.weights.architecture} needs another package: pip install {cause.name}"
            ) from None

    @cached_property
    def preprocess(self) -> Preprocess:
        size = self.weights.config["vision_cfg"].get("image_size", 224)
        return Preprocess.from_config(self.weights.preprocess | {"size": size})

    @cached_property
    def frozen(self) -> Embedder:
        return self.embedder(self.model.visual)

    @cached_property
    def unprojected(self) -> Embedder:
        """Gives the features that enter the tower's last projection."""
        return self.embedder(without_projection(self.model.visual))

    def release(self) -> None:
        """Free the model's memory. It is loaded again if needed."""
        for name in ("model", "frozen", "unprojected"):
            self.__dict__.pop(name, None)

    def embedder(self, tower: nn.Module) -> Embedder:
        """For this backbone's image tower or an adapted copy, which must not change afterwards."""
        return Embedder(tower, self.preprocess, self.precision, _batch_size(self.device, self.precision))


@lru_cache(maxsize=4)
def _tokenizer(architecture: str, model_key: str) -> Any:
    import open_clip

    return open_clip.get_tokenizer(architecture)


def _batch_size(device: torch.device, precision: Precision) -> int:
    if device.type == "cuda":
        return 256 if memory_of(device) > 20 << 30 else 64
    return {"fp32": 8, "bf16": 16}[precision] if device.type == "cpu" else 32


def _load(weights: Weights, images_only: bool) -> Any:
    import open_clip

    config = weights.config
    # Skipping random initialisation saves seconds. It is safe for CLIP's own classes, whose only
    # state outside the weights file is the attention mask.
    plain = set(config) <= {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"} and not (
        "timm_model_name" in config["vision_cfg"] or "hf_model_name" in config["text_cfg"]
    )
    device = "meta" if plain else "cpu"
    # It would warn that the model is random, just before the weights are loaded strictly.
    logging.getLogger("open_clip.factory").setLevel(logging.ERROR)
    try:
        with torch.device(device):
            model = open_clip.create_model(
                weights.architecture,
                load_weights=False,
                pretrained_text=False,
                device=device,
                quick_gelu=config["quick_gelu"],
                **({"text_cfg": {"layers": 1, "vocab_size": 1}} if images_only else {}),
            )
        if images_only:
            state = load_file(weights.path).items()
            model.visual.load_state_dict(
                {name.removeprefix("visual."): each for name, each in state if name.startswith("visual.")}
            )
            return model
        if not plain:
            open_clip.load_checkpoint(model, weights.path, strict=True)
            return model
        model.load_state_dict(load_file(weights.path), strict=True, assign=True)
    except (RuntimeError, ImportError, TypeError) as cause:
        detail = " ".join(str(cause).split())[:240]
        raise ModelError(
            f"{weights.path}: does not load as {weights.architecture} ({detail}). Check the model's name."
        ) from None
    if model.attn_mask is not None:
        model.attn_mask = torch.full(model.attn_mask.shape, -torch.inf).triu(1)
    return model
