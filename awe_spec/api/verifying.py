"""`awe-spec verify`."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from awe_spec.api.status import status
from awe_spec.core.errors import AweSpecError, DataError, ModelError, SpecError
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.models.device import choose_device
from awe_spec.planning.planner import make_plan
from awe_spec.provenance.lock_entries import add_result, recorded_spec, start_lock
from awe_spec.provenance.staleness import changed_inputs
from awe_spec.provenance.stored_results import Source, is_results_file
from awe_spec.results.lock import Lock, Result, find_result, stored_lock
from awe_spec.results.rows import NOT_IN_SPEC, Label, Row, read_rows
from awe_spec.runtime.environment import environment
from awe_spec.runtime.executor import Executor
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec, is_spec_file
from awe_spec.spec.selection import Selection


@dataclass(frozen=True)
class Verdict:
    """Whether one cell's stored result could be reproduced."""

    label: Label
    recorded: Result | None
    """None if the cell has no result."""
    recomputed: Result | None
    """None if it could not be computed, or is stale and so need not be."""
    differences: list[str]
    """Empty when the result matches."""

    @property
    def matches(self) -> bool:
        return not self.differences


def verify(
    target: Source,
    workspace: Workspace | None = None,
    *,
    sample: int | None = None,
    tolerance: float = 0.0,
    device: str = "auto",
    progress: bool = True,
) -> list[Verdict]:
    """Recompute results from the images and weights alone: a run id's, a spec's or a results file's.

    With no `tolerance`, every prediction must match. With one, for other hardware, accuracy may
    differ by that many points. `sample` recomputes only so many results, the same ones each time.
    A cell whose result is stale or missing never matches, whether it is in the sample or not.
    """
    workspace, chosen = workspace or Workspace(), choose_device(device)
    lock, spec, results, verdicts = _to_verify(target, workspace, sample)
    groups = defaultdict(list)
    for result in results:
        groups[result.backbone, result.dataset, result.rests_on_other_datasets].append(result)
    on_file = {(row.label, row.run_id): row for row in read_rows(workspace.results / f"{lock.name}.csv")}
    with workspace.in_use(), tempfile.TemporaryDirectory(prefix="verify-", dir=workspace.cache) as empty:
        scratch = Workspace(workspace.root, workspace.data, cache=Path(empty))
        for group in groups.values():
            for old, new in _recompute(group, spec, lock, scratch, chosen, progress):
                differences = _differences(old, new, tolerance) if isinstance(new, Result) else list(new)
                if differences:
                    differences += _environment_changes(old, lock, chosen)
                if on_file.get((old.label, old.run_id)) != Row.model_validate(old.model_dump()):
                    differences.append(f"its row in {lock.name}.csv differs from the lock file")
                verdicts.append(
                    Verdict(old.label, old, new if isinstance(new, Result) else None, differences)
                )
    return sorted(verdicts, key=lambda verdict: verdict.label)


def _to_verify(
    target: Source, workspace: Workspace, sample: int | None
) -> tuple[Lock, Spec, list[Result], list[Verdict]]:
    """The results to recompute under a spec, and the verdicts on cells that have no current result."""
    if not (isinstance(target, Spec) or is_spec_file(target) or is_results_file(target)):
        home, result = find_result(str(target), workspace)
        return home, recorded_spec(home.basis_of(result), workspace, [result.method]), [result], []
    found = status(target, workspace)
    if (lock := stored_lock(found.name, workspace)) is None or not lock.results:
        raise AweSpecError(f"{workspace.results}: {found.name} has no results to verify. Run it first.")
    verdicts = [Verdict(label, None, None, ["it has no result"]) for label in found.missing]
    verdicts += [
        Verdict(each.label, each, None, _stale_because(each.stale.split(", ")) + found.notes)
        for each in found.stale
    ]
    current = {result.label for result in found.current}
    results = [result for result in lock.results if result.label in current]
    results = sorted(results, key=lambda result: digest(result.run_id))[:sample]
    if is_results_file(target):
        methods = {result.method for result in results or lock.results}
        return lock, recorded_spec(lock, workspace, methods), results, verdicts
    return lock, as_spec(target), results, verdicts


def _recompute(
    group: Sequence[Result], spec: Spec, lock: Lock, scratch: Workspace, device: torch.device, progress: bool
) -> Iterator[tuple[Result, Result | list[str]]]:
    """Each result, with its recomputation or the reasons that there is none."""
    first, waiting = group[0], {result.label: result for result in group}
    precision = lock.basis_of(first).backbones[first.backbone]["precision"]
    methods = [entry.name for entry in spec.entries if any(result.method == entry.name for result in group)]
    only = Selection([first.backbone], [] if first.rests_on_other_datasets else [first.dataset], methods)
    reasons = _stale_because([NOT_IN_SPEC])
    try:
        spec = spec.with_protocol(keep_checkpoints=False)
        inputs = open_inputs(spec, scratch, device, only, fetch=True, precisions={first.backbone: precision})
        plan = make_plan(inputs)
        for cell in plan.cells:
            if cell.label in waiting and (changed := changed_inputs(waiting[cell.label], cell)):
                yield waiting.pop(cell.label), _stale_because(changed)
        plan = plan.with_cells(cell for cell in plan.cells if cell.label in waiting)
        store, fresh = Store(scratch, bundles=False), start_lock(inputs, scratch)
        for cell, error in Executor(PendingTasks(plan, store), store, scratch, progress).finish_cells():
            yield waiting.pop(cell.label), add_result(fresh, cell, store) if error is None else [error]
    except (DataError, ModelError, SpecError) as cause:
        reasons = [str(cause)]
    for result in waiting.values():
        yield result, reasons


def _stale_because(kinds: Sequence[str]) -> list[str]:
    return [
        "the spec no longer has this cell" if kind == NOT_IN_SPEC else f"input differs: {kind}"
        for kind in kinds
    ]


def _differences(old: Result, new: Result, tolerance: float) -> list[str]:
    found = []
    if abs(old.accuracy - new.accuracy) > tolerance:
        found.append(f"accuracy was {old.accuracy} and is now {new.accuracy}")
    if not tolerance and old.alpha != new.alpha:
        found.append(f"alpha was {old.alpha} and is now {new.alpha}")
    if not tolerance and not found and old.predictions != new.predictions:
        found.append("the accuracy is the same, but some predictions differ")
    return found


def _environment_changes(result: Result, lock: Lock, device: torch.device) -> list[str]:
    now = environment(device)
    return sorted(
        {
            f"{name} was {then} and is now {now.get(name)}"
            for key in result.environments
            for name, then in lock.environments[key].items()
            if now.get(name) != then
        }
    )
