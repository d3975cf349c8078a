"""`awe-spec run`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from awe_spec.api.recorder import Recorder
from awe_spec.core.errors import SpecError
from awe_spec.core.units import duration_text
from awe_spec.core.workspace import Workspace
from awe_spec.execution.backbones import note_in_bundle
from awe_spec.execution.backlog import Backlog
from awe_spec.execution.cell import Cell
from awe_spec.execution.claims import record_claim
from awe_spec.execution.estimate import seconds_for
from awe_spec.execution.executor import Executor
from awe_spec.execution.parallel.dispatch import Dispatcher
from awe_spec.execution.parallel.pools import local_pool, ray_pool
from awe_spec.execution.parallel.sharding import agree_on_precision, tidy_up
from awe_spec.execution.parallel.shares import Shard, divide, speed_up
from awe_spec.execution.parallel.worker import Order, modules_of
from awe_spec.execution.planner import Graph
from awe_spec.execution.preflight import preflight
from awe_spec.execution.selection import Selection
from awe_spec.execution.store import Store
from awe_spec.models.device import choose_devices
from awe_spec.results.lock import Result
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec

log = logging.getLogger(__name__)

Ended = Iterable[tuple[Cell, str | None]]


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    failures: dict[str, str]
    """Why each failed cell failed. The others are finished and stored."""
    results_file: Path
    trainings: int
    """How many fits were missing when this run began."""
    remaining: int = 0
    """For a shard, the tasks that are still missing. Until there are none, it records no results."""


def run(
    spec: Spec | str | Path,
    workspace: Workspace | None = None,
    *,
    device: str = "auto",
    only: Selection | None = None,
    shard: str | None = None,
    ray: str | None = None,
    track: bool = True,
    bundle: bool = False,
    progress: bool = True,
) -> Outcome:
    """Compute what is missing, log it to MLflow and write the results and lock files.

    `only` runs a slice, which is added to the spec's earlier results. `shard` ("2/8") computes one
    part, and the last to finish records them all. `ray` is a cluster's address, "auto" or "local".
    Without `track`, MLflow is not even imported. `bundle` gathers the spec's outputs in
    registry/bundles/ for DVC to carry.
    """
    spec, workspace, only = as_spec(spec), workspace or Workspace(), only or Selection()
    part = None if shard is None else Shard.parse(shard)
    devices = choose_devices("cpu" if ray else device)
    if "__main__" in modules_of(spec):
        if ray or "," in device:
            raise SpecError("Workers cannot see a method that a script defines. Move it into a module.")
        devices = devices[:1]
    with workspace.in_use(), _dispatcher(Order.of(spec, workspace, only), devices, device, ray) as dispatcher:
        precisions = dispatcher.precisions() if ray and dispatcher else None
        graph = Graph(spec, workspace, devices[0], only, commit=True, precisions=precisions)
        if part:
            agree_on_precision(graph, workspace)
        record_claim(graph, workspace, "ray" if ray else graph.device.type, is_slice=bool(only))
        store, shares = Store(workspace), divide(graph) if part or dispatcher else []
        mine = part.pick(shares) if part else shares
        own = graph.narrowed(task for stage in (0, 1) for share in mine for task in share.stages[stage].tasks)
        backlog = Backlog(own if part else graph, store)
        recorder = Recorder(graph, workspace, store, track, is_slice=bool(only))
        if backlog.tasks and not part:
            recorder.open_mlflow()
        preflight(backlog, workspace, "Then run `awe-spec splits SPEC --accept DATASET`.")
        _announce(graph, backlog, [] if ray else devices)
        if dispatcher:
            numbered = [(shares.index(share), share) for share in mine]
            ended: Ended = dispatcher.finish_cells(graph, numbered, backlog, store, progress)
        elif part:
            cells = [cell for share in mine for stage in share.stages for cell in stage.cells]
            ended = Executor(graph, backlog, store, workspace, progress).finish_backlog(cells)
        else:
            ended = Executor(graph, backlog, store, workspace, progress).finish_cells()
        trainings = sum(task.kind == "train" for task in backlog.tasks)
        if part:
            failed = {str(cell): why for cell, why in ended if why is not None}
            store.refresh()
            if remaining := len(Backlog(graph, store).tasks):
                return Outcome([], failed, workspace.results / f"{spec.name}.csv", trainings, remaining)
            with workspace.lock(f"shards-{spec.name}"):  # two may finish together
                path, failures = _record(((cell, None) for cell in graph.cells), recorder)
                tidy_up(graph, workspace, store)
        else:
            path, failures = _record(ended, recorder)
        if bundle:
            keep = spec.protocol.keep_checkpoints
            store.bundle(
                [task.key for task in graph.tasks], workspace.bundles / spec.name, keep, prune=not only
            )
            for name, source in graph.sources.items():
                note_in_bundle(name, source.backbone.weights, workspace.bundles / spec.name)
    return Outcome(sorted(recorder.lock.results, key=lambda result: result.label), failures, path, trainings)


@contextmanager
def _dispatcher(
    order: Order, devices: list[torch.device], device: str, ray: str | None
) -> Iterator[Dispatcher | None]:
    if not ray and len(devices) == 1:
        yield None
        return
    pool = ray_pool(ray, device) if ray else local_pool(list(map(str, devices)))
    with order.workspace.marked(order.token), pool as submit:
        yield Dispatcher(submit, order)


def _record(ended: Ended, recorder: Recorder) -> tuple[Path, dict[str, str]]:
    failures = {}
    try:
        for cell, error in ended:
            if error is None:
                recorder.add(cell)
            else:
                failures[str(cell)] = error
    except BaseException:
        with suppress(OSError):
            recorder.save_so_far()
        raise
    return recorder.finish(bool(failures)), failures


def _announce(graph: Graph, backlog: Backlog, devices: list[torch.device]) -> None:
    if graph.left_out:
        log.warning(
            "%d cells borrow alpha from datasets outside this slice, and are left for a run with all of "
            "them.",
            graph.left_out,
        )
    if backlog.tasks:
        where = "the cluster"
        if devices:
            seconds = seconds_for(backlog, speed_up(graph, len(devices)))
            where = f"{', '.join(map(str, devices))}, about {duration_text(seconds)}"
        log.info(
            "%d cells; %d of %d tasks to run on %s",
            len(graph.cells),
            len(backlog.tasks),
            len(graph.tasks),
            where,
        )
