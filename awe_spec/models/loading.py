"""From a weights file to a model in memory."""

import logging
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from awe_spec.core.errors import ModelError
from awe_spec.models.backbone_names import is_timm
from awe_spec.models.encoders.timm_vit import TimmVitEncoder
from awe_spec.models.timm_models import load_timm
from awe_spec.models.weights import Weights


def load_weights(weights: Weights, images_only: bool) -> Any:
    """The model, on the CPU."""
    try:
        if is_timm(weights.architecture):
            return nn.ModuleDict({"visual": load_timm(weights.config["vision_cfg"], weights.path)})
        return _load_open_clip(weights, images_only)
    except (RuntimeError, ImportError, TypeError, SafetensorError) as cause:
        detail = " ".join(str(cause).split())[:240]
        raise ModelError(
            f"{weights.path}: does not load as {weights.architecture} ({detail}). Check the model's name."
        ) from None


def _load_open_clip(weights: Weights, images_only: bool) -> Any:
    import open_clip

    config = weights.config
    # Skipping random initialisation saves seconds. It is safe for CLIP's own classes, whose only
    # state outside the weights file is the attention mask, and for SigLIP, which has none.
    plain = set(config) <= {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"} and not (
        "timm_model_name" in config["vision_cfg"] or "hf_model_name" in config["text_cfg"]
    )
    siglip = TimmVitEncoder.serves(config["vision_cfg"]) and config["text_cfg"].get("no_causal_mask")
    device = "meta" if plain or siglip else "cpu"
    # It would warn that the model is random, just before the weights are loaded strictly.
    logging.getLogger("open_clip.factory").setLevel(logging.ERROR)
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
    elif device == "cpu":
        open_clip.load_checkpoint(model, weights.path, strict=True)
    else:
        model.load_state_dict(load_file(weights.path), strict=True, assign=True)
        if plain and model.attn_mask is not None:
            model.attn_mask = torch.full(model.attn_mask.shape, -torch.inf).triu(1)
    return model
