"""What runs in a worker process. It plans the spec for itself, and leaves its outputs in the store."""

import importlib
import os
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch

from awe_spec.core.errors import AweSpecError
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.backbones import open_backbone
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.methods.registry import load_plugin
from awe_spec.models.acceleration import fast_paths
from awe_spec.models.device import Precision, choose_device
from awe_spec.planning.plan import Plan
from awe_spec.planning.planner import make_plan
from awe_spec.runtime.executor import Executor
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.spec.selection import Selection


@dataclass(frozen=True)
class RunRequest:
    """A run, as plain values. Requests are equal when they are of the same run."""

    token: str
    spec: dict[str, Any] = field(compare=False)
    base: Path = field(compare=False)
    workspace: Workspace = field(compare=False)
    only: Selection = field(compare=False)
    modules: list[str] = field(compare=False)
    plugin_files: list[Path] = field(compare=False)
    precisions: dict[str, Precision] = field(default_factory=dict, compare=False)
    tasks: str = field(default="", compare=False)
    """A digest of the task keys, which differs if a worker has other code, weights or data."""
    fast_paths_wanted: bool = field(default_factory=fast_paths.fast_paths_wanted, compare=False)
    """Sent along because a cluster's workers do not inherit the sender's environment."""

    @classmethod
    def of(cls, spec: Spec, workspace: Workspace, only: Selection) -> Self:
        return cls(
            f"request-{uuid.uuid4().hex}",
            spec.resolved(),
            spec.base,
            workspace,
            only,
            modules_of(spec),
            spec.plugin_files,
        )

    def open(self) -> Spec:
        """Its sender holds the lock named by the token."""
        if not (self.workspace.cache / "locks" / f"{self.token}.lock").exists():
            raise AweSpecError(
                f"{self.workspace.root}: a worker cannot see this folder. "
                "Put the workspace and the data on a "
                "file system that every node has at the same path."
            )
        os.environ[fast_paths.VARIABLE] = "on" if self.fast_paths_wanted else "off"
        for file in self.plugin_files:
            load_plugin(file)
        for module in self.modules:
            try:
                importlib.import_module(module)
            except ImportError:
                raise AweSpecError(f"A worker cannot import {module}. Install it on every node.") from None
        return Spec.model_validate(self.spec).at(self.base)


def modules_of(spec: Spec) -> list[str]:
    """Where its methods and rules are defined."""
    return sorted(
        {type(part).__module__ for each in spec.entries for part in (each.method, each.rule) if part}
    )


def tasks_digest(plan: Plan) -> str:
    return digest([task.key for task in plan.tasks])


def precisions_on(device: str, request: RunRequest) -> dict[str, Precision]:
    """What each of the spec's backbones would run in on this worker."""
    spec, chosen, asked = request.open(), choose_device(device), request.spec["protocol"]["precision"]
    return {
        name: open_backbone(name, spec.base, request.workspace, chosen, asked, fetch=True).backbone.precision
        for name in request.only.backbones_of(spec)
    }


def finish_stage(
    device: str, request: RunRequest, number: int, stage: int, errors: dict[str, str]
) -> dict[str, str]:
    """Run a stage of a partition. Returns why tasks failed, by key. `errors` has those of earlier stages."""
    whole, store = _planned(device, request), Store(request.workspace)
    # Both stages are in the plan, so that a checkpoint which the second needs is not dropped.
    own = whole.with_partitions([partition := whole.partitions[number]])
    store.refresh()
    for source in set(whole.sources) - set(own.sources):
        source.release()
    executor = Executor(
        PendingTasks(own, store), store, request.workspace, show_progress=False, errors=errors
    )
    executor.finish(partition.stages[stage].tasks)
    return executor.errors


@lru_cache(maxsize=1)
def _planned(device: str, request: RunRequest) -> Plan:
    spec, chosen = request.open(), choose_device(device)
    plan = make_plan(
        open_inputs(spec, request.workspace, chosen, request.only, fetch=True, precisions=request.precisions)
    )
    if tasks_digest(plan) != request.tasks:
        raise AweSpecError(
            "A worker has other code, weights or data. Install the same versions on every node."
        )
    return plan


def guarded(threads: int, job: Any, *arguments: Any) -> Any:
    """Errors meant for the user come back as values, since pools wrap raised ones in tracebacks."""
    torch.set_num_threads(threads)
    try:
        return job(*arguments)
    except AweSpecError as error:
        return AweSpecError(str(error))
    except OSError as error:
        return error
