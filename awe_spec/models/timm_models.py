"""timm's image encoders, described in the terms that open_clip's are."""

from pathlib import Path
from typing import Any

import torch

from awe_spec.core.errors import ModelError, suggest
from awe_spec.models.weight_files import read_state

TIMM_WEIGHTS_FILE = "model.safetensors"
# DINOv2 is published at 518 pixels, which takes seven times as long.
_DINOV2_PIXELS = 224
_RESIZE_MODES = {"center": "shortest", "squash": "squash", "border": "longest"}


def timm_entry(name: str, published: bool) -> Any:
    """What timm knows of an architecture, or of `architecture.tag`. `published` needs weights on the hub."""
    import timm

    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise ModelError(f"timm has no model '{architecture}'. {suggest(architecture, timm.list_models())}")
    names = timm.list_pretrained(f"{architecture}.*")
    if name not in names if tag else published and not names:
        raise ModelError(f"timm has no weights '{name}'. {suggest(name, names)}")
    return timm.get_pretrained_cfg(name)


def describe_timm(architecture: str, entry: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its configuration and its preprocessing."""
    import timm

    size = [_DINOV2_PIXELS] * 2 if "dinov2" in architecture else list(entry.input_size[1:])
    options: dict[str, Any] = {"img_size": size} if entry.fixed_input_size else {}
    with torch.device("meta"):
        model = timm.create_model(architecture, num_classes=0, **options)
    vision = {
        "timm_model_name": architecture,
        "timm_options": options,
        "image_size": size,
        "patch_size": getattr(getattr(model, "patch_embed", None), "patch_size", [16])[0],
        "parameters": sum(each.numel() for each in model.parameters()),
    }
    preprocess = {
        "mean": list(entry.mean),
        "std": list(entry.std),
        "interpolation": entry.interpolation,
        "resize_mode": _RESIZE_MODES[entry.crop_mode],
        "fill_color": 0,
        "crop_fraction": entry.crop_pct,
    }
    return {"embed_dim": model.head_hidden_size, "vision_cfg": vision}, preprocess


def build_timm(vision: dict[str, Any]) -> Any:
    """The tower without its weights."""
    import timm

    return timm.create_model(vision["timm_model_name"], num_classes=0, **vision["timm_options"])


def load_timm(vision: dict[str, Any], path: str) -> Any:
    """The tower alone. timm drops its classifier and resizes its position embeddings."""
    import timm

    return timm.create_model(
        vision["timm_model_name"],
        pretrained=True,
        pretrained_cfg_overlay={"state_dict": read_state(Path(path)), "custom_load": False},
        num_classes=0,
        **vision["timm_options"],
    )
