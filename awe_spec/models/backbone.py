"""A pretrained model on a device, loaded when first needed."""

import logging
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
from safetensors.torch import load_file

from awe_spec.core.errors import ModelError
from awe_spec.models.cost import Cost
from awe_spec.models.device import Precision
from awe_spec.models.encoders.causal_text import CausalTextEncoder
from awe_spec.models.encoders.families import image_family, text_family
from awe_spec.models.encoders.vit import VitEncoder
from awe_spec.models.weights import Weights


class Backbone:
    """An image and a text encoder whose features lie in one space. Their model is frozen and shared."""

    def __init__(
        self, weights: Weights, device: torch.device, precision: Precision, predicts_only: bool = False
    ) -> None:
        # Building a Hugging Face text tower needs the network, and predicting never runs one.
        self.lacks_text = predicts_only and "hf_model_name" in weights.config["text_cfg"]
        self.weights = weights
        self.device = device
        self.precision: Precision = precision
        config = weights.config
        self.image = image_family(config)(
            weights.key,
            config.get("vision_cfg", {}),
            weights.preprocess,
            lambda: self.model.visual,
            device,
            precision,
        )
        self.text = text_family(config)(
            weights.key,
            config.get("text_cfg", {}),
            lambda: self.model,
            partial(_tokenizer, weights.architecture, weights.key),
            device,
            precision,
        )

    @cached_property
    def model(self) -> Any:
        """open_clip's own."""
        return _load(self.weights, self.lacks_text).float().to(self.device).eval().requires_grad_(False)

    @property
    def logit_scale(self) -> float:
        return self.model.logit_scale.exp().item()

    @cached_property
    def cost(self) -> Cost:
        image_gflop, parameters = self.image.cost()
        return Cost(image_gflop, self.text.cost(), parameters, self.weights.config.get("embed_dim", 512))

    def hooked_image(self) -> VitEncoder:
        """The image encoder, for a method whose `lacks` has made sure that it has hooks."""
        assert isinstance(self.image, VitEncoder)
        return self.image

    def hooked_text(self) -> CausalTextEncoder:
        """The same for the text encoder."""
        assert isinstance(self.text, CausalTextEncoder)
        return self.text

    def release(self) -> None:
        """Free the model's memory. It is loaded again if needed."""
        self.__dict__.pop("model", None)
        self.image.release()


@lru_cache(maxsize=4)
def _tokenizer(architecture: str, model_key: str) -> Any:
    import open_clip

    try:
        return open_clip.get_tokenizer(architecture)
    except ImportError as cause:
        raise ModelError(f"{architecture} needs another package: pip install {cause.name}") from None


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
