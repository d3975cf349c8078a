"""What lets a killed fit resume, however many trainings it is made of.

A fit that is started again makes the same calls to `optimise` in the same order. Each call has its
own part of the snapshot, and takes up from there: at its last saved step, or at its end.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from awe_spec.core.hashing import digest
from awe_spec.core.tensor_files import Tensors, checksum

_PREFIX = "training-"
_SAMPLED_VALUES = 64
# A finished training is kept in memory in case a later one is killed. Past this size, one that was
# too short to be saved is instead run again on resuming, which gives the same result.
_MAX_FINISHED_BYTES = 256 << 20


class Monitor(Protocol):
    """How a long fit reports progress and survives being killed."""

    def progress(self, fraction: float) -> None: ...

    def snapshot_due(self) -> bool: ...

    def save_snapshot(self, tensors: Tensors) -> None: ...

    def load_snapshot(self) -> Tensors | None: ...


class Trainings:
    """The latest state of each training in one fit."""

    def __init__(self) -> None:
        self._states: dict[str, Tensors] = {}
        self._begun = Counter[str]()

    def begin(self, monitor: Monitor, tensors: Mapping[str, Tensor], steps: int) -> str:
        """A name for the training that starts from these tensors, the same in every attempt at the fit.

        Counting calls would not do: a method that resumes by its own means may skip some.
        """
        if not self._begun:
            for key, tensor in (monitor.load_snapshot() or {}).items():
                name, _, part = key.partition("/")
                if name.startswith(_PREFIX):
                    self._states.setdefault(name, {})[part] = tensor
        samples = {
            name: _copy(each.detach().flatten()[:: 1 + each.numel() // _SAMPLED_VALUES])
            for name, each in tensors.items()
        }
        start = digest([steps, checksum(samples)])[:16]
        self._begun[start] += 1
        return f"{_PREFIX}{start}-{self._begun[start]}"

    def saved(self, name: str) -> Tensors | None:
        return self._states.get(name)

    def save(self, name: str, state: Tensors, monitor: Monitor) -> None:
        self._keep(name, state)
        monitor.save_snapshot(
            {f"{each}/{part}": value for each, parts in self._states.items() for part, value in parts.items()}
        )

    def finish(self, name: str, state: Tensors) -> None:
        """It is written with the next snapshot, if there is one."""
        size = sum(each.nbytes for parts in (state, *self._states.values()) for each in parts.values())
        if name in self._states or size <= _MAX_FINISHED_BYTES:
            self._keep(name, state)

    def _keep(self, name: str, state: Tensors) -> None:
        self._states.pop(name, None)  # its memory first
        self._states[name] = {part: _copy(tensor) for part, tensor in state.items()}


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)


def training_state(
    tensors: Mapping[str, Tensor], optimizer: torch.optim.Optimizer, losses: list[float], device: torch.device
) -> Tensors | None:
    """All that the rest of the fit depends on. None if the optimiser holds more than tensors."""
    moments = {
        f"optimizer/{index}/{name}": value
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    if not all(isinstance(value, Tensor) for value in moments.values()):
        return None
    return {
        "losses": torch.tensor(losses, dtype=torch.float64),
        **{f"tensor/{name}": tensor for name, tensor in tensors.items()},
        **moments,
        **_generator_states(device),
    }


@torch.no_grad()
def restore(
    state: Tensors, tensors: Mapping[str, Tensor], optimizer: torch.optim.Optimizer, device: torch.device
) -> list[float]:
    """Put a `training_state` back, and return its losses."""
    for name, tensor in tensors.items():
        tensor.copy_(state[f"tensor/{name}"])
    moments: dict[int, Tensors] = {}
    for key, value in state.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            moments.setdefault(int(index), {})[name] = value.clone()  # the optimiser changes it in place
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    _restore_generators(state, device)
    return state["losses"].tolist()


def _generator_states(device: torch.device) -> Tensors:
    """A method may draw from these between two trainings."""
    _, python_words, python_gaussian = random.getstate()
    numpy_state = cast(tuple[Any, ...], np.random.get_state())
    states = {
        "random/torch": torch.get_rng_state(),
        # Doubles hold these 32-bit words exactly. NaN stands for "no spare Gaussian".
        "random/python": torch.tensor(
            [*python_words, math.nan if python_gaussian is None else python_gaussian], dtype=torch.float64
        ),
        "random/numpy": torch.from_numpy(np.append(numpy_state[1], numpy_state[2:]).astype(np.float64)),
    }
    if device.type != "cpu":
        states[f"random/{device.type}"] = torch.get_device_module(device).get_rng_state(device)
    return states


def _restore_generators(state: Tensors, device: torch.device) -> None:
    torch.set_rng_state(state["random/torch"])
    *words, gaussian = state["random/python"].tolist()
    random.setstate(
        (random.Random.VERSION, tuple(map(int, words)), None if math.isnan(gaussian) else gaussian)
    )
    *words, position, has_gaussian, gaussian = state["random/numpy"].tolist()
    np.random.set_state(("MT19937", np.array(words, np.uint32), int(position), int(has_gaussian), gaussian))
    if (on_device := state.get(f"random/{device.type}")) is not None:
        torch.get_device_module(device).set_rng_state(on_device, device)
