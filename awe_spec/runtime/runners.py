"""The ways to run a plan: in this process, in a process for each local device, or on a Ray cluster."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import torch

from awe_spec.core.errors import SpecError
from awe_spec.core.workspace import Workspace
from awe_spec.models.device import Precision, choose_devices
from awe_spec.planning.cell import Cell
from awe_spec.planning.plan import Plan
from awe_spec.runtime.executor import Executor
from awe_spec.runtime.parallel.dispatch import Dispatcher
from awe_spec.runtime.parallel.pools import local_pool, ray_pool
from awe_spec.runtime.parallel.worker import RunRequest, modules_of
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.spec.selection import Selection

type EndedCells = Iterable[tuple[Cell, str | None]]
"""Each cell as it ends, with why it failed if it did."""


class Runner(Protocol):
    """Computes pending tasks into the store."""

    @property
    def devices(self) -> list[torch.device]:
        """This machine's devices that do the work. Empty on a cluster."""

    def precisions(self) -> dict[str, Precision]:
        """What `auto` means where the work is done, if that is not this machine."""

    def finish_cells(self, whole: Plan, pending: PendingTasks, store: Store, shown: bool) -> EndedCells:
        """`pending` is of the `whole` plan, or of some of its partitions."""


@dataclass(frozen=True)
class _ThisProcess:
    devices: list[torch.device]
    workspace: Workspace

    def precisions(self) -> dict[str, Precision]:
        return {}

    def finish_cells(self, whole: Plan, pending: PendingTasks, store: Store, shown: bool) -> EndedCells:
        return Executor(pending, store, self.workspace, shown).finish_cells()


@contextmanager
def open_runner(
    spec: Spec, workspace: Workspace, only: Selection, device: str, ray: str | None
) -> Iterator[Runner]:
    """The runner for `--device` and `--ray`. Its workers end with the block."""
    devices = [] if ray else choose_devices(device)
    if "__main__" in modules_of(spec):
        if ray or "," in device:
            raise SpecError("Workers cannot see a method that a script defines. Move it into a module.")
        devices = devices[:1]
    if len(devices) == 1:
        yield _ThisProcess(devices, workspace)
        return
    request = RunRequest.of(spec, workspace, only)
    pool = ray_pool(ray, device) if ray else local_pool(list(map(str, devices)))
    with workspace.marked(request.token), pool as submit:
        yield Dispatcher(devices, submit, request)
