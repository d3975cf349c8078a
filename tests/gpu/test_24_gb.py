"""The largest tasks of the shipped specs fit a 24 GB card at the first try.

The models are of full size, with random weights. Both stores of decoded images are taken to be full.
"""

import gc
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from awe_spec.core.files import read_json
from awe_spec.data.images import ImageFile
from awe_spec.methods import Given, Images, Labelled
from awe_spec.methods.base import Endpoint, classify
from awe_spec.methods.registry import available
from awe_spec.methods.temperature import losses_by_scale
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import choose_device, choose_precision
from awe_spec.models.features import FeatureSource
from awe_spec.models.memory import room_for_pixels
from awe_spec.models.weights import Weights, builtin_configs

pytestmark = pytest.mark.gpu

# What PyTorch can have of a card sold as 24 GB. An L4 or A10G shows 22 GiB, and the context takes some.
LIMIT = int(21.5 * 2**30)
CLASSES, STEPS = 1000, 3
PREPROCESS = {"mean": [0.5] * 3, "std": [0.3] * 3, "interpolation": "bicubic", "resize_mode": "shortest"}

# Method, backbone, shots and prompts a class.
CASES = [
    *(("ft", name, 1, 1) for name in ("RN50", "RN101", "ViT-B-32", "ViT-B-16")),
    *((name, "ViT-B-32", 16, 1) for name in ("coop", "prograd", "clip-adapter")),
    *((name, "ViT-B-32", 128, 1) for name in ("lp", "tip-adapter", "tip-adapter-f")),
    *((name, "ViT-L-14", 1, 1) for name in ("tpt", "tda", "transclip", "inmap-frolic", "frolic-plus")),
    ("clip-lora", "ViT-L-14", 1, 1),
    ("clip-lora", "ViT-B-16", 1, 80),
]


class Photo(ImageFile):
    def load(self, thumbnail=False):
        return Image.new("RGB", (500, 375), int(self.sha256, 16))


class Features(FeatureSource):
    """One batch goes through the tower, for its memory. The features themselves are drawn at random."""

    def features(self, files, view=None, projected=True):
        if "frozen" not in vars(self.backbone):
            super().features(files[:256], view)
        numbers = torch.tensor([int(file.sha256, 16) for file in files])
        width = self.backbone.weights.config["embed_dim"]
        return drawn(CLASSES, width)[numbers % CLASSES] + drawn(10_007, width)[numbers % 10_007]


@cache
def drawn(rows, width):
    return torch.randn(rows, width, generator=torch.Generator().manual_seed(rows)) + 0.5


class EnoughError(Exception):
    pass


def random_backbone(name, device):
    import open_clip

    config = read_json(builtin_configs()[name])
    weights = Weights(name, config, PREPROCESS | {"fill_color": 0}, "", name)
    backbone = Backbone(weights, device, choose_precision("auto", config, device))
    with torch.device(device):
        backbone.model = open_clip.create_model(name, device=device).eval().requires_grad_(False)
    return backbone


@pytest.fixture
def small_card():
    device = choose_device("cuda")
    total = torch.cuda.get_device_properties(device).total_memory
    if total < LIMIT:
        pytest.skip("needs a GPU of 24 GB")
    torch.cuda.set_per_process_memory_fraction(LIMIT / total)
    torch.cuda.reset_peak_memory_stats()
    yield device
    torch.cuda.set_per_process_memory_fraction(1.0)
    gc.collect()
    torch.cuda.empty_cache()


@pytest.mark.parametrize(("name", "architecture", "shots", "prompts"), CASES)
def test_it_fits(small_card, name, architecture, shots, prompts):
    backbone, kind = random_backbone(architecture, small_card), available()[name][0]
    _stores = torch.empty(2 * room_for_pixels(small_card), dtype=torch.uint8, device=small_card)
    source, steps = Features(backbone, None), []

    def images(count):
        return Images([Photo("", f"{number:015x}") for number in range(count)], source)

    def progress(fraction):
        steps.append(fraction)
        if len(steps) > STEPS:
            raise EnoughError

    classes = [f"great {number} warbler" for number in range(CLASSES)]
    given = Given(
        backbone,
        classes,
        [[f"a photo, number {number}, of the {each}." for number in range(prompts)] for each in classes],
        F.normalize(drawn(CLASSES, backbone.weights.config["embed_dim"])).to(small_card),
        100.0,
        1,
        SimpleNamespace(progress=progress, snapshot_due=lambda: False, load_snapshot=lambda: None),
        {"shots": Labelled(images(shots * CLASSES), torch.arange(shots * CLASSES).to(small_card) % CLASSES)},
        images(50_000) if "unlabelled" in kind.uses else None,
    )
    method = kind(**{"steps": STEPS} if "steps" in kind.model_fields else {})
    with suppress(EnoughError):
        state = method.fit(given).state
        # Every alpha of the finest usual sweep, unless each needs the tower.
        alphas = [step / 100 for step in range(101)] if isinstance(method, Endpoint) else [1.0]
        test = images(8 if name == "tpt" else 256 if method.changes_tower else 1024)
        for logits in classify(method, state, test, alphas[-1:] if method.changes_tower else alphas):
            assert losses_by_scale(logits, given.shots.labels[:1].expand(len(test))).isfinite().all()
    peak = torch.cuda.max_memory_allocated()
    print(f"PEAK {name} {architecture} {shots} shots {prompts} prompts: {peak / 2**30:.1f} GiB")
    assert peak < LIMIT
