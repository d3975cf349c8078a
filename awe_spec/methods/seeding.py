"""Seeding every random generator that a method might use."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch, numpy and `random`, and afterwards gives the caller's generators back as they were."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            for set_seed in (random.seed, np.random.seed, torch.manual_seed):
                set_seed(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
