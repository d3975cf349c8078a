"""The training loop that gradient-based methods share.

A step's batch, crops and learning rate depend only on the seed and the step's number, so a
training that is resumed from a snapshot ends exactly as an unbroken one would.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from awe_spec.core.errors import TrainingError
from awe_spec.core.hashing import digest
from awe_spec.methods.given import Given
from awe_spec.methods.snapshots import restore, training_state
from awe_spec.models.acceleration.compilation import worth_compiling
from awe_spec.models.acceleration.cuda_graphs import graphed
from awe_spec.models.acceleration.fast_paths import COMPILED_CROPPING
from awe_spec.models.cropper import Crops
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import Augmentation, View
from awe_spec.models.threads import map_on_cores

LOGITS_AT_ONCE = 1 << 24
_STEPS_BETWEEN_CHECKS = 20  # reading the loss makes a GPU wait


def shuffled(count: int, seed: int, epoch: int) -> NDArray[np.intp]:
    # Sorting raw bits, because numpy promises those across versions and not its permutations.
    return np.random.PCG64([seed, epoch]).random_raw(count).argsort(kind="stable")


def full_batches(count: int, batch_size: int, seed: int) -> Iterator[NDArray[np.intp]]:
    """Endless batches, cut from one shuffled pass after another, as epoch * count + index."""
    batch_size = min(batch_size, count)
    waiting = np.empty(0, np.intp)
    for epoch in itertools.count():
        waiting = np.concatenate([waiting, epoch * count + shuffled(count, seed, epoch)])
        while len(waiting) >= batch_size:
            yield waiting[:batch_size]
            waiting = waiting[batch_size:]


def augmented_batches(
    given: Given, augmentation: Augmentation, batch_size: int, steps: range
) -> Iterator[tuple[Tensor, Tensor]]:
    """Normalised pixels and labels for each step, cropped afresh in the background."""
    batches = full_batches(len(given.shots), batch_size, given.seed)
    return cropped(given, augmentation, itertools.islice(batches, steps.start, steps.stop), steps.stop)


def cropped(
    given: Given, augmentation: Augmentation, batches: Iterable[NDArray[np.intp]], steps: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The same for any batches of view * shots + index, in a training of so many steps."""
    shots, backbone = given.shots, given.backbone
    cropper, compile = shots.images.cropper(), worth_compiling(COMPILED_CROPPING, backbone.device, steps)

    def prepare(places: NDArray[np.intp]) -> tuple[Crops, Tensor]:
        epochs, indices = np.divmod(places, len(shots))
        views = [View(augmentation, given.seed, epoch) for epoch in epochs.tolist()]
        return cropper.prepare(indices.tolist(), views), torch.from_numpy(indices)

    for crops, indices in map_on_cores(prepare, batches):
        labels = shots.labels[to_device(indices, backbone.device)]
        yield backbone.image.preprocess.normalise(cropper.finish(crops, compile)), labels


def descend[Batch](loss_of: Callable[[Batch], Tensor]) -> Callable[[Batch], Tensor]:
    """A `backward` for `optimise` that simply follows a loss."""

    def backward(batch: Batch) -> Tensor:
        loss = loss_of(batch)
        torch.autograd.backward(loss)
        return loss

    return backward


def accumulate(loss_of: Callable[[slice], Tensor], count: int, at_once: int) -> Tensor:
    """Fill in the gradient of a mean loss over `count` rows, some at a time, and return that loss."""
    size = math.ceil(count / math.ceil(count / max(1, at_once)))
    parts = []
    for start in range(0, count, size):
        loss = loss_of(slice(start, start + size)) * (min(size, count - start) / count)
        torch.autograd.backward(loss)
        parts.append(loss.detach())
    return torch.stack(parts).sum()


def cosine(step: int, steps: int, warmup: int = 0) -> float:
    """The learning rate's factor: a linear rise, then half a cosine down to zero."""
    if step < warmup:
        return (step + 1) / warmup
    return 0.5 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup)))


def cosine_to_a_floor(lr: float, steps: int) -> Callable[[int], float]:
    """The schedule of CLIP-LoRA and 2SFS, which ends at 1e-6."""
    return lambda step: 1e-6 + (lr - 1e-6) * cosine(step, steps)


def optimise[Batch](
    given: Given,
    tensors: Mapping[str, Tensor],
    optimizer: torch.optim.Optimizer,
    steps: int,
    rate: Callable[[int], float],
    batches: Callable[[range], Iterable[Batch]],
    backward: Callable[[Batch], Tensor],
    as_cuda_graph: bool = False,
    after_step: Callable[[int], None] = lambda step: None,
) -> list[float]:
    """Train, and return each step's loss.

    `tensors` is everything that training changes, `batches` gives the batches of a range of steps,
    and `backward` fills in the gradients for one and returns its loss. A fit may call this any number
    of times, and each call resumes for itself. Set `as_cuda_graph` if the step can be recorded as a CUDA
    graph, which `graphed` explains. `after_step` may change only `tensors`.
    """
    if as_cuda_graph:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        with graphed(cast(Any, backward), parameters) as recorded:
            return optimise(
                given, tensors, optimizer, steps, rate, batches, cast(Any, recorded), False, after_step
            )
    device, name = given.backbone.device, given.trainings.begin(given.monitor, tensors, steps)
    saved = given.trainings.saved(name)
    losses = restore(saved, tensors, optimizer, device) if saved else []
    if len(losses) == steps:
        return losses
    unread: list[Tensor] = []
    generator = _generator_of(device)
    for step, batch in enumerate(batches(range(len(losses), steps)), len(losses)):
        generator.manual_seed(int(digest([given.seed, step])[:15], 16))  # for dropout
        for group in optimizer.param_groups:
            group["lr"] = rate(step)
        optimizer.zero_grad()
        unread.append(backward(batch).detach())
        optimizer.step()
        after_step(step)
        given.monitor.progress((step + 1) / steps)
        due = given.monitor.snapshot_due()
        if due or unread[0].is_cpu or len(unread) == _STEPS_BETWEEN_CHECKS or step == steps - 1:
            losses += torch.stack(unread).tolist()
            unread.clear()
            if not math.isfinite(losses[-1]):
                raise TrainingError(
                    f"The loss became {losses[-1]} by step {step + 1}. Lower the learning rate."
                )
        if due and (state := training_state(tensors, optimizer, losses, device)):
            given.trainings.save(name, state, given.monitor)
    if state := training_state(tensors, optimizer, losses, device):
        given.trainings.finish(name, state)
    return losses


def _generator_of(device: torch.device) -> Any:
    # torch.manual_seed would seed every kind of device, which takes longer than a small step.
    return torch.default_generator if device.type == "cpu" else torch.get_device_module(device)
