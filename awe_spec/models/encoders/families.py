"""Which encoders serve a backbone, told from its configuration before it is loaded.

To add a family, subclass `ImageEncoder` or `TextEncoder` and list it here.
"""

from collections.abc import Mapping
from typing import Any

import torch

from awe_spec.models.device import Precision, has_fast_bf16
from awe_spec.models.encoders.causal_text import CausalTextEncoder
from awe_spec.models.encoders.image import ImageEncoder
from awe_spec.models.encoders.resnet import ResNetEncoder
from awe_spec.models.encoders.text import TextEncoder
from awe_spec.models.encoders.timm_vit import TimmVitEncoder
from awe_spec.models.encoders.vit import VitEncoder

# The first that serves a configuration is used. The last of each list serves all.
IMAGE_FAMILIES: list[type[ImageEncoder]] = [VitEncoder, TimmVitEncoder, ResNetEncoder, ImageEncoder]
TEXT_FAMILIES: list[type[TextEncoder]] = [CausalTextEncoder, TextEncoder]


def image_family(config: Mapping[str, Any]) -> type[ImageEncoder]:
    """The encoder for the image tower of a model with this open_clip configuration."""
    return next(family for family in IMAGE_FAMILIES if family.serves(config.get("vision_cfg", {})))


def text_family(config: Mapping[str, Any]) -> type[TextEncoder]:
    """The encoder for its text tower."""
    return next(family for family in TEXT_FAMILIES if family.serves(config))


def choose_precision(
    asked: str, config: Mapping[str, Any], device: torch.device, *joined: Mapping[str, Any]
) -> Precision:
    """`auto` is bf16 where the hardware has it and every image tower keeps its accuracy in it."""
    if asked != "auto":
        return "bf16" if asked == "bf16" else "fp32"
    suits = all(image_family(each).suits_bf16(each.get("vision_cfg", {})) for each in (config, *joined))
    return "bf16" if suits and has_fast_bf16(device) else "fp32"


def lacks_hooks(config: Mapping[str, Any]) -> str | None:
    """For the `lacks` of a method that hooks both towers."""
    hooked = image_family(config).has_hooks and text_family(config).has_hooks
    return None if hooked else "CLIP's own ViT and text tower"
