"""The largest tasks of the shipped specs fit a 24 GB card at the first try.

The models are of full size, with random weights. Both stores of decoded images are taken to be full.
Without a GPU, the largest training steps are run on tensors that have shapes and no data, and counted.
"""

import gc
import weakref
from contextlib import nullcontext, suppress
from functools import cache
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from awe_spec.core.files import read_json
from awe_spec.data.images import ImageFile
from awe_spec.methods import Given, Images, Labelled, Size, coop_recipe
from awe_spec.methods.base import Endpoint
from awe_spec.methods.few_shot import clip_lora, fine_tune
from awe_spec.methods.registry import available
from awe_spec.methods.temperature import losses_by_scale
from awe_spec.models import memory
from awe_spec.models.backbone import Backbone
from awe_spec.models.backbone_names import builtin_configs
from awe_spec.models.device import choose_device
from awe_spec.models.encoders import causal_text, image, vit
from awe_spec.models.encoders.families import image_family
from awe_spec.models.features import FeatureSource
from awe_spec.models.memory import room_for_pixels
from awe_spec.models.weights import Weights
from tests.support.lab import logits_of

# What PyTorch can have of a card sold as 24 GB. An L4 or A10G shows 22 GiB, and the context takes some.
LIMIT = int(21.5 * 2**30)
CLASSES, STEPS = 1000, 3
NAMES = [f"great {number} warbler" for number in range(CLASSES)]
PREPROCESS = {"mean": [0.5] * 3, "std": [0.3] * 3, "interpolation": "bicubic", "resize_mode": "shortest"}

# Method, backbone, shots and prompts a class.
CASES = [
    *(("ft", name, 1, 1) for name in ("RN50", "RN101", "ViT-B-32", "ViT-B-16")),
    *((name, "ViT-B-32", 16, 1) for name in ("coop", "prograd", "clip-adapter")),
    *((name, "ViT-B-32", 128, 1) for name in ("lp", "tip-adapter", "tip-adapter-f")),
    *((name, "ViT-L-14", 1, 1) for name in ("tpt", "tda", "transclip", "inmap-frolic", "frolic-plus")),
    *(
        (name, "ViT-B-16", 1, 1)
        for name in ("cocoop", "kgcoop", "maple", "promptsrc", "2sfs", "zero", "mta", "stata")
    ),
    *((name, "ViT-B-16", 16, 1) for name in ("taskres", "proker")),
    ("clip-lora", "ViT-L-14", 1, 1),
    ("clip-lora", "ViT-B-16", 1, 80),
]


class Photo(ImageFile):
    def load(self, thumbnail=False):
        return Image.new("RGB", (500, 375), int(self.sha256, 16))


class Features(FeatureSource):
    """One batch goes through the tower, for its memory. The features themselves are drawn at random."""

    def embed_ahead(self, files, views, projected=True):
        pass

    def features(self, files, view=None, projected=True):
        if not self.backbone.image._frozen:
            super().features(files[:256], view)
        numbers = torch.tensor([int(file.sha256, 16) for file in files])
        width = self.backbone.weights.config["embed_dim"]
        return drawn(CLASSES, width)[numbers % CLASSES] + drawn(10_007, width)[numbers % 10_007]


@cache
def drawn(rows, width):
    return torch.randn(rows, width, generator=torch.Generator().manual_seed(rows)) + 0.5


class EnoughError(Exception):
    pass


def sentences(prompts):
    return [[f"a photo, number {number}, of the {name}." for number in range(prompts)] for name in NAMES]


def random_backbone(name, device):
    import open_clip

    config = read_json(builtin_configs()[name])
    weights = Weights(name, config, PREPROCESS | {"fill_color": 0}, "", name)
    backbone = Backbone(
        weights, device, "bf16" if image_family(config).suits_bf16(config["vision_cfg"]) else "fp32"
    )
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


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "architecture", "shots", "prompts"), CASES)
def test_it_fits(small_card, name, architecture, shots, prompts):
    backbone, kind = random_backbone(architecture, small_card), available()[name][0]
    _stores = torch.empty(2 * room_for_pixels(small_card), dtype=torch.uint8, device=small_card)
    source, steps = Features(backbone, None), []

    method = kind(**{"steps": STEPS} if "steps" in kind.model_fields else {})
    declared = method.features_to_fit(Size(CLASSES, shots * CLASSES, backbone.cost, shots)).get("shots")

    def images(count, declared=None):
        return Images([Photo("", f"{number:015x}") for number in range(count)], source, declared, 1)

    def progress(fraction):
        steps.append(fraction)
        if len(steps) > STEPS:
            raise EnoughError

    given = Given(
        backbone,
        NAMES,
        sentences(prompts),
        F.normalize(drawn(CLASSES, backbone.weights.config["embed_dim"])).to(small_card),
        100.0,
        1,
        SimpleNamespace(progress=progress, snapshot_due=lambda: False, load_snapshot=lambda: None),
        {
            "shots": Labelled(
                images(shots * CLASSES, declared), torch.arange(shots * CLASSES).to(small_card) % CLASSES
            )
        },
        images(50_000) if "unlabelled" in kind.uses else None,
    )
    with suppress(EnoughError):
        state = method.fit(given).state
        # Every alpha of the finest usual sweep, unless each needs the tower.
        alphas = [step / 100 for step in range(101)] if isinstance(method, Endpoint) else [1.0]
        test = images(8 if name == "tpt" else 256 if method.changes_tower else 1024)
        logits = logits_of(method, state, test, CLASSES, alphas[-1:] if method.changes_tower else alphas)
        assert losses_by_scale(logits, given.shots.labels[:1].expand(len(test))).isfinite().all()
    print(f"{name} {architecture}: {(torch.cuda.max_memory_allocated() - _stores.nbytes) / 2**30:.1f} GiB")
    peak = torch.cuda.max_memory_allocated()
    print(f"PEAK {name} {architecture} {shots} shots {prompts} prompts: {peak / 2**30:.1f} GiB")
    assert peak < LIMIT


class LiveBytes(TorchDispatchMode):
    """The most that the tensors without data, which operators return, would have held at once."""

    def __init__(self):
        super().__init__()
        self._live, self._now, self.peak = set(), 0, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor) and each.is_meta:
                self.add(each.untyped_storage())
        return result

    def add(self, storage):
        if id(storage) not in self._live:
            self._live.add(id(storage))
            self._now += storage.nbytes()
            self.peak = max(self.peak, self._now)
            weakref.finalize(storage, self._drop, id(storage), storage.nbytes())

    def _drop(self, key, size):
        self._live.remove(key)
        self._now -= size


@pytest.mark.parametrize(
    ("name", "architecture", "prompts"),
    [
        ("ft", "RN101", 1),
        ("ft", "ViT-B-16", 1),
        ("prograd", "ViT-L-14", 1),
        ("clip-lora", "ViT-L-14", 1),
        ("clip-lora", "ViT-B-16", 8),
    ],
)
def test_the_tensors_of_a_step_add_up_to_less_than_the_card(monkeypatch, name, architecture, prompts):
    card, meta = torch.device("cuda", 0), torch.device("meta")
    backbone, method = random_backbone(architecture, meta), available()[name][0]()
    width = backbone.weights.config["embed_dim"]

    def one_step(given, tensors, optimizer, steps, rate, batches, backward, as_cuda_graph):
        _moments = [each.new_empty(2, *each.shape) for each in optimizer.param_groups[0]["params"]]
        inputs = torch.empty(
            method.batch_size, *(224, 224, 3) if method.changes_tower else [width], device=meta
        )
        backward((inputs, torch.empty(method.batch_size, dtype=torch.long, device=meta)))
        raise EnoughError

    monkeypatch.setattr(torch, "autocast", lambda *arguments, enabled: nullcontext())
    monkeypatch.setattr(memory, "memory_of", lambda device: LIMIT)
    for module in (fine_tune, clip_lora, coop_recipe):
        monkeypatch.setattr(module, "optimise", one_step)
    for module in (vit, causal_text):
        monkeypatch.setattr(
            module, "room_for_activations", lambda _, model: memory.room_for_activations(card, model)
        )
    for module in (image, vit, causal_text):
        monkeypatch.setattr(
            module, "must_recompute", lambda kept, _, model: memory.must_recompute(kept, card, model)
        )
    images = SimpleNamespace(views=lambda: [None])
    shots, vectors = Labelled(images, torch.arange(CLASSES)), torch.empty(CLASSES, width, device=meta)
    live = LiveBytes()
    for each in backbone.model.parameters():
        live.add(each.untyped_storage())
    with pytest.raises(EnoughError), live:
        method.fit(Given(backbone, NAMES, sentences(prompts), vectors, 100.0, 1, None, {"shots": shots}))
    print(f"COUNTED {name} {architecture} {prompts} prompts: {live.peak / 2**30:.1f} GiB")
    # A fifth is left for what the allocator wastes, and for kernels' workspaces.
    assert live.peak + 2 * room_for_pixels(card) < 0.8 * LIMIT
