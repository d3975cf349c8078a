"""From a weights file to a model in memory."""

import logging
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from awe_spec.core.errors import ModelError
from awe_spec.models.backbone_names import TRANSFORMERS_PREFIX, is_timm
from awe_spec.models.encoders.timm_vit import TimmVitEncoder
from awe_spec.models.timm_models import build_timm, load_timm
from awe_spec.models.transformers_format import in_open_clips_terms
from awe_spec.models.weight_files import TORCH_SUFFIXES, read_state
from awe_spec.models.weights import Weights


def load_weights(weights: Weights, images_only: bool) -> Any:
    """The model, on the CPU. With `images_only`, and for one of timm's, it holds only the `visual` tower."""
    try:
        if images_only:
            return _load_image_tower(weights)
        if is_timm(weights.architecture):
            return nn.ModuleDict({"visual": load_timm(weights.config["vision_cfg"], weights.path)})
        return _load_open_clip(weights)
    except (RuntimeError, ImportError, TypeError, KeyError, SafetensorError) as cause:
        detail = " ".join(str(cause).split())[:240]
        raise ModelError(
            f"{weights.path}: does not load as {weights.architecture} ({detail}). Check the model's name."
        ) from None


def _load_image_tower(weights: Weights) -> Any:
    with torch.device(device := _device_to_build_on(weights.config)):
        if is_timm(weights.architecture):
            tower = build_timm(weights.config["vision_cfg"])
        else:
            tower = _build(weights, device, text_cfg={"layers": 1, "vocab_size": 1}).visual
    model, state = nn.ModuleDict({"visual": tower}), read_state(Path(weights.path))
    model.load_state_dict({name: state[name] for name in state if name.startswith("visual.")}, assign=True)
    return model


def _load_open_clip(weights: Weights) -> Any:
    import open_clip

    with torch.device(device := _device_to_build_on(weights.config)):
        model = _build(weights, device)
    converts = weights.architecture.startswith(TRANSFORMERS_PREFIX)
    if device == "cpu" and not (converts or weights.path.endswith(TORCH_SUFFIXES)):
        open_clip.load_checkpoint(model, weights.path, strict=True)
        return model
    state = read_state(Path(weights.path))
    model.load_state_dict(in_open_clips_terms(state) if converts else state, strict=True, assign=True)
    if device == "meta" and getattr(model, "attn_mask", None) is not None:
        model.attn_mask = torch.full(model.attn_mask.shape, -torch.inf).triu(1)
    return model


def _device_to_build_on(config: dict[str, Any]) -> str:
    """Skipping random initialisation saves seconds.

    It is safe for CLIP's own classes, whose only state outside the weights file is the attention mask,
    and for SigLIP and timm's plain transformers, which have none.
    """
    vision, text = config["vision_cfg"], config.get("text_cfg")
    if TimmVitEncoder.serves(vision):
        return "meta" if text is None or text.get("no_causal_mask") else "cpu"
    plain = config.keys() <= {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"}
    return (
        "meta" if plain and "timm_model_name" not in vision and "hf_model_name" not in (text or {}) else "cpu"
    )


def _build(weights: Weights, device: str, **changes: Any) -> Any:
    import open_clip

    if weights.architecture.startswith(TRANSFORMERS_PREFIX):
        config = weights.config | changes
        return (open_clip.CustomTextCLIP if config.pop("custom_text", False) else open_clip.CLIP)(**config)
    # It would warn that the model is random, just before the weights are loaded strictly.
    logging.getLogger("open_clip.factory").setLevel(logging.ERROR)
    return open_clip.create_model(
        weights.architecture,
        load_weights=False,
        pretrained_text=False,
        device=device,
        quick_gelu=weights.config["quick_gelu"],
        **changes,
    )
