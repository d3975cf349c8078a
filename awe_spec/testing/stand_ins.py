"""Tiny random models and generated images, on which any method runs in a moment."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from awe_spec.methods.seeding import seeded

TEXT = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 2}
VIT = {"image_size": 16, "layers": 2, "width": 32, "head_width": 16, "patch_size": 4}
CLASSES = ("red_fox", "green frog", "blue jay")


def write_model(
    folder: Path,
    vision: Mapping[str, Any] = VIT,
    text: Mapping[str, Any] = TEXT,
    seed: int = 0,
    preprocess: Mapping[str, Any] | None = None,
    **more: Any,
) -> Path:
    """A folder that `local-dir:` can name."""
    import open_clip

    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text, **more}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": preprocess or {}})
    )
    with seeded(seed, torch.device("cpu")):
        state = open_clip.create_model(f"local-dir:{folder}", load_weights=False).state_dict()
        for tensor in state.values():
            if tensor.ndim == 1:  # biases, gains and running statistics start at 0 or 1, which hides mistakes
                tensor += 0.1 * torch.rand_like(tensor)
    save_file(
        {name: tensor.contiguous() for name, tensor in state.items()}, folder / "open_clip_model.safetensors"
    )
    return folder


def write_image(path: Path, label: int, seed: int, size: tuple[int, int] = (20, 24)) -> None:
    """Noise around a colour that leans towards the class, so that learning helps but is not perfect."""
    random = np.random.default_rng([label, seed])
    colour = random.normal(110, 22, 3) + 55 * np.eye(3)[label % 3]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((colour + random.normal(0, 30, (*size, 3))).clip(0, 255).astype(np.uint8)).save(path)
