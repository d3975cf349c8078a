"""The one place that decides whether a stored result is current or stale.

A result is current if its spec, planned now, gives its cell the inputs that the lock pinned.
An input that is not at hand, such as the images in a fresh clone, is judged by what is: its
manifests, or else what was known of it when the lock was written.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

import torch

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.splits import AbsentSplits, Splits
from awe_spec.inputs.pinned_datasets import open_datasets
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.models.device import Precision
from awe_spec.planning.cell import Cell
from awe_spec.planning.planner import make_plan
from awe_spec.provenance.lock_entries import input_digests, remarks_on
from awe_spec.provenance.recalled_data import RecalledData
from awe_spec.results.lock import Grid, Lock, Result
from awe_spec.results.rows import NOT_IN_SPEC, Label
from awe_spec.spec.fields import EvalSet, Spec
from awe_spec.spec.selection import Selection

_NOT_IMAGES = {"weights", "prompts", "settings", "code", "precision", "pools"}
_TOO_MANY_TO_LIST = 200_000  # listing ImageNet takes most of a minute


def changed_inputs(result: Result, cell: Cell) -> list[str]:
    """The kinds of input, such as `weights` or `shots`, in which a cell differs from a stored result."""
    if result.run_id == cell.run_id:
        return []
    now = input_digests(cell)
    return sorted(kind for kind in result.inputs | now if result.inputs.get(kind) != now.get(kind))


class Judge:
    """Marks a lock's results as current or stale under a spec. It writes no result and fetches nothing.

    `planned` has cells of the spec that the caller has already made, and `precisions` what they run in.
    """

    def __init__(
        self,
        lock: Lock,
        spec: Spec,
        workspace: Workspace,
        planned: Iterable[Cell] = (),
        precisions: Mapping[str, Precision] | None = None,
    ) -> None:
        self._lock, self._spec, self._workspace = lock, spec, workspace
        self._grid = Grid(**spec.grid())
        self._cells: dict[Label, Cell] = {cell.label: cell for cell in planned}
        self._planned_methods: set[str] = set()
        # What `auto` means on this machine says nothing about results from another.
        self._precisions = lock.precisions() if spec.protocol.precision == "auto" else {}
        self._precisions |= precisions or {}
        self._as_pinned: dict[tuple[str, str], bool] = {}
        self._changed_data: set[str] = set()
        self.notes: list[str] = []
        """What stood in the way of a full check."""

    def marked(self, results: Iterable[Result]) -> list[Result]:
        return [self._marked(result) for result in results]

    def _marked(self, result: Result) -> Result:
        if not self._grid.has(result):
            return result.model_copy(update={"stale": NOT_IN_SPEC})
        known_stale = set(result.stale.split(", "))
        if cell := self._cell(result):
            unknown = {name for task in cell.tasks for name in task.guessed_facts()}
            changed = set(changed_inputs(result, cell)) - unknown | (unknown & known_stale)
            if any(map(self._is_recalled, result.datasets)):
                changed = (changed & _NOT_IMAGES) | self._changed_images(result)
                # A source's number of shots is in no label, and shows only in which images it has.
                then = self._lock.basis_of(result).method(result.method).get("starts_from", {})
                if cell.entry.starts_from and cell.entry.starts_from.shots != then.get("shots"):
                    changed.add("shots")
        else:
            changed = known_stale & {"weights", "prompts", "code"}
            changed |= self._changed_settings(result) | self._changed_images(result)
        remarks = remarks_on(cell, result.chosen) if cell and not changed else {}
        return result.model_copy(update=remarks | {"stale": ", ".join(sorted(changed))})

    def _cell(self, result: Result) -> Cell | None:
        """Each method is planned apart, so that what one lacks does not keep the others from being judged."""
        if result.label not in self._cells and result.method not in self._planned_methods:
            self._planned_methods.add(result.method)
            try:
                inputs = open_inputs(
                    self._spec,
                    self._workspace,
                    torch.device("cpu"),
                    Selection(methods=[result.method]),
                    fetch=False,
                    datasets=self._datasets,
                    precisions=self._precisions,
                )
                self._cells = {cell.label: cell for cell in make_plan(inputs).cells} | self._cells
            except AweSpecError as cause:
                self._note(f"Some results could not be checked for staleness. {cause}")
        return self._cells.get(result.label)

    @cached_property
    def _datasets(self) -> dict[str, Splits]:
        opened = {each.name: each for cell in self._cells.values() for each in (cell.dataset, cell.eval_set)}
        return {each.name: opened.get(each.name) or self._open(each) for each in self._spec.all_sets}

    def _is_recalled(self, name: str) -> bool:
        return bool(self._planned_methods) and isinstance(self._datasets.get(name), AbsentSplits)

    def _open(self, dataset: EvalSet) -> Splits:
        recalled = RecalledData(dataset.name, self._spec, self._workspace)
        bases = [each for each in (self._lock, *self._lock.earlier.values()) if dataset.name in each.datasets]
        if dataset.images:
            worth_opening = self._spec.locate(dataset.images).exists()
        else:
            entry = catalogue()[dataset.name]
            worth_opening = not entry.missing(self._workspace.data) and (
                sum(entry.sizes.values()) < _TOO_MANY_TO_LIST or not all(map(recalled.is_as_pinned_in, bases))
            )
        if worth_opening:
            lenient = self._spec.with_protocol(short_classes="allow")
            try:
                return open_datasets([dataset], lenient, self._workspace, commit=False)[dataset.name]
            except DataError as cause:
                self._changed_data.add(dataset.name)
                self._note(str(cause))
        return recalled.stand_in(bases[0].datasets[dataset.name] if bases else None)

    def _changed_images(self, result: Result) -> set[str]:
        for name in result.datasets:
            if (name, result.basis) not in self._as_pinned:
                self._as_pinned[name, result.basis] = (
                    name in self._datasets
                    and name not in self._changed_data
                    and RecalledData(name, self._spec, self._workspace).is_as_pinned_in(
                        self._lock.basis_of(result)
                    )
                )
        return set() if all(self._as_pinned[name, result.basis] for name in result.datasets) else {"images"}

    def _changed_settings(self, result: Result) -> set[str]:
        """For a result that cannot be planned: whether the spec says anything else about it than it did."""
        then = self._lock.basis_of(result)
        entry = next(each for each in self._spec.entries if each.name == result.method)
        dataset = next(each for each in self._spec.datasets if each.name == result.dataset)
        same = (
            entry.dump() | {"shots": None} == then.method(result.method) | {"shots": None}
            and dataset.model_dump(mode="json", exclude_none=True) == then.dataset(result.dataset)
            and self._spec.protocol.precision in ("auto", then.backbones[result.backbone]["precision"])
        )
        return set() if same else {"settings"}

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
