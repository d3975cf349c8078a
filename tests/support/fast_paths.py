"""Fast paths made to apply on a CPU, and comparisons that go wrong in each way that a real one can."""

import os

import torch

from awe_spec.models.acceleration.comparisons import Comparison
from awe_spec.models.acceleration.fast_paths import FAST_PATHS
from awe_spec.models.encoders.vit import VitEncoder
from awe_spec.runtime import device_checks


def as_a_new_process(monkeypatch):
    """Nothing is yet checked or switched off. The test's findings are forgotten after it."""
    monkeypatch.setattr(device_checks, "_checked_in_this_process", set())
    for path in FAST_PATHS:
        monkeypatch.setattr(path, "switched_off", set())


def pretend_to_apply(monkeypatch, path, comparisons=f"{__name__}:agrees"):
    monkeypatch.setattr(path, "needs", lambda device: None)
    monkeypatch.setattr(path, "switched_off", set())
    monkeypatch.setattr(path, "comparisons", comparisons or path.comparisons)


def agrees(device):
    yield Comparison(lambda: torch.ones(3), lambda: torch.ones(3), 0)


def disagrees(device):
    yield Comparison(lambda: torch.full((3,), 1.1), lambda: torch.ones(3), 0.05)


def gives_nan(device):
    yield Comparison(lambda: torch.full((3,), torch.nan), lambda: torch.ones(3), 0.05)


def raises(device):
    raise RuntimeError("no kernel image\nis available")


def finds_the_device_full(device):
    raise torch.OutOfMemoryError("CUDA out of memory")


def crashes(device):
    os._exit(139)


def breaks_cuda(device):
    """After an index out of range, every CUDA call in the process fails."""
    ones = torch.ones(3, device=device)
    yield Comparison(lambda: ones[torch.tensor([0, 1, 9], device=device)], lambda: ones, 0)


def accumulate_in_parts(monkeypatch, images):
    """Makes a ViT train on only so many images at once."""
    trainable = VitEncoder.trainable
    monkeypatch.setattr(
        VitEncoder, "trainable", lambda *given: trainable(*given)._replace(images_at_once=images)
    )
