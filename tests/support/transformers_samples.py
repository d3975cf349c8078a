"""Tiny models in transformers' format, and what transformers itself gives for them.

The tests do not need transformers. Where it is installed, `python -m tests.support.transformers_samples`
records its tensors' names and its features again.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

RECORD = Path(__file__).with_suffix(".json")
_TOWER = {"hidden_size": 12, "intermediate_size": 25, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = _TOWER | {"image_size": 8, "patch_size": 4}
CONFIGS = {
    "clip": {"projection_dim": 6, "vision_config": _VISION, "text_config": _TOWER},
    "siglip": {"vision_config": _VISION, "text_config": _TOWER | {"vocab_size": 50}},
}
TOKENS = {
    "clip": torch.tensor([[49406, 320, 2368, 49407] + [0] * 73]),  # "a cat"
    "siglip": torch.tensor([[7, 20, 31] + [1] * 61]),
}


def numbers(name: str, shape: list[int]) -> torch.Tensor:
    """NumPy promises never to change this generator."""
    values = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, shape)
    return torch.tensor(values, dtype=torch.float32)


def pixels() -> torch.Tensor:
    return numbers("pixels", [2, 3, 8, 8])


def write_sample(folder: Path, kind: str, file: str = "model.safetensors") -> dict:
    """Returns transformers' features of `pixels()` and of `TOKENS`."""
    record = json.loads(RECORD.read_text())[kind]
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": kind} | CONFIGS[kind]))
    state = {name: numbers(name, shape) for name, shape in record["shapes"].items()}
    (save_file if file.endswith("safetensors") else torch.save)(state, folder / file)
    return {name: torch.tensor(record[name]) for name in ("images", "text")}


def _record(kind: str) -> dict:
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(kind, **CONFIGS[kind])).eval()
    shapes = {name: list(each.shape) for name, each in model.state_dict().items()}
    model.load_state_dict({name: numbers(name, shape) for name, shape in shapes.items()})
    output = model(input_ids=TOKENS[kind], pixel_values=pixels())
    return {"shapes": shapes, "images": output.image_embeds.tolist(), "text": output.text_embeds.tolist()}


if __name__ == "__main__":
    RECORD.write_text(json.dumps({kind: _record(kind) for kind in CONFIGS}) + "\n")
