"""What a backbone costs in arithmetic and disk, from its configuration alone."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Cost:
    image_gflop: float
    """One image forward. Training on it takes three times this."""
    token_gflop: float
    """One token through the text tower."""
    image_parameters: int
    feature_width: int

    @classmethod
    def of(cls, config: dict[str, Any]) -> Cost:
        """Towers that the configuration does not spell out are counted as a ViT-B/16."""
        vision, text = config.get("vision_cfg", {}), config.get("text_cfg", {})
        pixels, layers = _area(vision.get("image_size", 224)), vision.get("layers", 12)
        if isinstance(layers, list):  # a ResNet, scaled from RN50
            scale = (vision.get("width", 64) / 64) ** 2 * (0.5 + sum(layers) / 32)
            parameters, gflop = 38e6 * scale, 11 * scale * pixels / 224**2
        else:
            parameters = 12 * layers * vision.get("width", 768) ** 2
            gflop = 2e-9 * parameters * (pixels / _area(vision.get("patch_size") or 16) + 1)
        token = 2e-9 * 12 * text.get("layers", 12) * text.get("width", 512) ** 2
        return cls(gflop, token, int(parameters), config.get("embed_dim", 512))


def _area(size: int | list[int]) -> int:
    return size**2 if isinstance(size, int) else size[0] * size[1]
