"""`awe-spec run`."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from awe_spec.api.results_writer import ResultsWriter
from awe_spec.core.units import duration_text
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.backbones import note_in_bundle
from awe_spec.inputs.downloads import bytes_to_download
from awe_spec.inputs.spec_inputs import Inputs, open_inputs
from awe_spec.planning.plan import Plan
from awe_spec.planning.planner import make_plan
from awe_spec.provenance.results_on_file import ResultsOnFile
from awe_spec.results.lock import Result
from awe_spec.runtime.estimate import seconds_for
from awe_spec.runtime.parallel.shards import Shard, agree_on_precision, end_agreement
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.preflight import check_disk, preflight
from awe_spec.runtime.retention import Retention
from awe_spec.runtime.runners import Runner, open_runner
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec
from awe_spec.spec.selection import Selection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What a run did."""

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
    on_file = ResultsOnFile(spec, workspace)
    on_file.lock()  # a name that another spec has is refused before any download
    with workspace.in_use(), open_runner(spec, workspace, only, device, ray) as runner:
        inputs = _fetch_inputs(spec, workspace, only, runner)
        plan, store, retention = make_plan(inputs), Store(workspace), Retention(workspace)
        if part:
            agree_on_precision(spec, plan, workspace)
        retention.note_needs(spec, plan, "ray" if ray else plan.device.type, is_slice=bool(only))
        pending = PendingTasks(part.part_of(plan) if part else plan, store)
        writer = ResultsWriter(inputs, plan, on_file, store, track)
        if pending.tasks and not part:
            writer.open_mlflow()
        preflight(
            pending, workspace, str(spec.file or ""), "Then run `awe-spec splits SPEC --accept DATASET`."
        )
        _announce(plan, pending, runner)
        trainings = sum(task.is_checkpoint for task in pending.tasks)
        ended = runner.finish_cells(plan, pending, store, progress)
        if part:  # only the last shard to end records anything, and it records every cell
            failed = {str(cell): why for cell, why in ended if why is not None}
            store.refresh()
            if remaining := len(PendingTasks(plan, store).tasks):
                return Outcome([], failed, workspace.results / f"{spec.name}.csv", trainings, remaining)
            end_agreement(spec, workspace)
            ended = [(cell, None) for cell in plan.cells]
        path, failures = writer.record(ended)
        retention.release(plan, plan.tasks, store)
        if bundle:
            _bundle(inputs, plan, store, workspace.bundles / spec.name)
    return Outcome(sorted(writer.lock.results, key=lambda result: result.label), failures, path, trainings)


def _fetch_inputs(spec: Spec, workspace: Workspace, only: Selection, runner: Runner) -> Inputs:
    """If anything must be downloaded, the disk is first checked for that and for the work together."""
    device = runner.devices[0] if runner.devices else torch.device("cpu")
    only.check(spec)
    if (downloads := bytes_to_download(spec, only, workspace)) is not None:
        guessed = make_plan(open_inputs(spec, workspace, device, only, fetch=False))
        check_disk(PendingTasks(guessed, Store(workspace)), workspace, downloads)
    return open_inputs(spec, workspace, device, only, fetch=True, precisions=runner.precisions())


def _announce(plan: Plan, pending: PendingTasks, runner: Runner) -> None:
    if plan.left_out:
        log.warning(
            "%d cells borrow alpha from datasets outside this slice, and wait for a run with all of them.",
            plan.left_out,
        )
    if pending.tasks:
        where = "the cluster"
        if devices := runner.devices:
            seconds = seconds_for(pending, plan.speed_up_on(len(devices)))
            where = f"{', '.join(map(str, devices))}, about {duration_text(seconds)}"
        log.info(
            "%d cells; %d of %d tasks to run on %s",
            len(plan.cells),
            len(pending.tasks),
            len(plan.tasks),
            where,
        )


def _bundle(inputs: Inputs, plan: Plan, store: Store, folder: Path) -> None:
    store.bundle(plan.tasks, folder, plan.keep_checkpoints, prune=not inputs.only)
    for name, source in inputs.backbones.items():
        note_in_bundle(name, source.backbone, folder)
