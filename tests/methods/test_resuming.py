"""A fit made of several trainings resumes exactly, wherever it is killed."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from awe_spec.methods import snapshots
from awe_spec.methods.training import descend, optimise

STEPS = 4


class KilledError(Exception):
    pass


class Monitor:
    """Saves after every `every` steps, into a list that outlives it."""

    def __init__(self, disk, every=1, killed_at=None):
        self.disk, self.every, self.killed_at, self.steps = disk, every, killed_at, 0

    def progress(self, fraction):
        self.steps += 1
        if self.steps == self.killed_at:
            raise KilledError

    def snapshot_due(self):
        return self.steps % self.every == 0

    def save_snapshot(self, tensors):
        self.disk[:] = [{name: tensor.detach().clone() for name, tensor in tensors.items()}]

    def load_snapshot(self):
        return {name: tensor.clone() for name, tensor in self.disk[0].items()} if self.disk else None


def train(given, weight, optimizer, target):
    def loss_of(step):
        noise = torch.rand(3) + random.gauss() + np.random.normal()
        return (weight - target - step * noise).square().sum()

    return optimise(given, {"weight": weight}, optimizer, STEPS, lambda step: 0.1, iter, descend(loss_of))


def four_trainings(given):
    """Two from one start, one that goes on with the same optimiser, and one from a random start."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    first, second = torch.zeros(3, requires_grad=True), torch.zeros(3, requires_grad=True)
    losses = train(given, first, torch.optim.Adam([first]), 1)
    shared = torch.optim.Adam([second])
    losses += train(replace(given, classes=["another"]), second, shared, -1)
    with torch.no_grad():
        second += first
    losses += train(given, second, shared, 2)
    third = (torch.rand(3) + random.gauss() + np.random.normal()).requires_grad_()
    losses += train(given, third, torch.optim.SGD([third], momentum=0.9), second.detach())
    return losses, torch.cat([first, second, third]).tolist()


@pytest.fixture
def attempt(lab):
    given = lab.given("lp")[1]
    return lambda monitor: four_trainings(replace(given, monitor=monitor, trainings=snapshots.Trainings()))


def test_a_snapshot_of_one_training_is_not_taken_for_anothers(attempt):
    assert attempt(Monitor([])) == attempt(Monitor([], every=1000))


@pytest.mark.parametrize("every", [1, 3, 7])
def test_only_the_steps_since_the_last_snapshot_are_repeated(attempt, every):
    expected = attempt(Monitor([], every=1000))
    for killed_at in range(1, 4 * STEPS + 1):
        with pytest.raises(KilledError):
            attempt(Monitor(disk := [], every, killed_at))
        assert attempt(resumed := Monitor(disk, every)) == expected
        assert resumed.steps == 4 * STEPS - (killed_at - 1) // every * every


def test_a_fit_that_is_killed_again_and_again(attempt):
    disk = []
    for _ in range(5):
        with pytest.raises(KilledError):
            attempt(Monitor(disk, killed_at=4))
    assert attempt(last := Monitor(disk)) == attempt(Monitor([], every=1000))
    assert last.steps == 1


def test_finished_trainings_too_large_to_keep_are_run_again(attempt, monkeypatch):
    monkeypatch.setattr(snapshots, "_MAX_FINISHED_BYTES", 0)
    with pytest.raises(KilledError):
        attempt(Monitor(disk := [], every=10, killed_at=11))
    assert attempt(resumed := Monitor(disk, every=1000)) == attempt(Monitor([], every=1000))
    assert resumed.steps == 4 * STEPS - 2


def test_a_methods_own_snapshot_is_not_read_as_a_trainings(attempt):
    assert attempt(Monitor([{"losses": torch.ones(2)}])) == attempt(Monitor([], every=1000))
