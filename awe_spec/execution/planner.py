"""Expanding a spec, or a slice of it, into cells."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import torch

from awe_spec.core.errors import DataError, SpecError
from awe_spec.core.workspace import Workspace
from awe_spec.data.splits import Splits
from awe_spec.execution.backbones import open_backbone
from awe_spec.execution.cell import Cell
from awe_spec.execution.datasets import open_datasets
from awe_spec.execution.fitting import EmbedText, Fit
from awe_spec.execution.scoring import Target
from awe_spec.execution.selection import Selection, admits
from awe_spec.execution.sentences import class_sentences
from awe_spec.execution.task import Task, in_order
from awe_spec.execution.wiring import Wiring, borrows
from awe_spec.models.device import Precision
from awe_spec.spec.fields import Spec
from awe_spec.spec.method_entry import MethodEntry

_STRAY_OVERLAP = 0.02  # unrelated web datasets do share the odd image


class Graph:
    """A spec's cells and their distinct tasks.

    With `commit`, missing data and weights are fetched and manifests written. Without it nothing
    is, and what is missing gets a stand-in that can be counted but not run. `opened` replaces the
    spec's datasets, and `precisions` what this device would choose for each backbone.
    """

    def __init__(
        self,
        spec: Spec,
        workspace: Workspace,
        device: torch.device,
        only: Selection,
        *,
        commit: bool,
        opened: Mapping[str, Splits] | None = None,
        precisions: Mapping[str, Precision] | None = None,
    ) -> None:
        only.check(spec)
        self.spec, self.device, self._only = spec, device, only
        self._entries = {each.name: each for each in spec.datasets if admits(only.datasets, each.name)}
        wanted = [each for dataset in self._entries.values() for each in (dataset, *dataset.eval_sets)]
        self.opened = opened or open_datasets(wanted, spec, workspace, commit=commit)
        self.datasets = {name: self.opened[name] for name in self._entries}
        self.sources = {
            name: open_backbone(
                name, spec, workspace, device, fetch=commit, precision=(precisions or {}).get(name)
            )
            for name in spec.backbones
            if admits(only.backbones, name)
        }
        self._sentences = partial(class_sentences, spec=spec, workspace=workspace, fetch=commit)
        self._texts: dict[tuple[str, str, str], EmbedText] = {}
        self._lenders: dict[Splits, list[Splits]] = {}
        self.left_out = 0
        """Cells of the slice that borrow alpha from datasets outside it, and so cannot run."""
        self.keep_cells(list(self._expand()))
        if not self.cells:
            reason = "Its cells borrow alpha from datasets outside it. " if self.left_out else ""
            raise SpecError(f"That slice of {spec.name} has no cell to run. {reason}Widen it.")

    def keep_cells(self, cells: list[Cell]) -> None:
        self.cells = cells
        self.tasks = in_order(task for cell in cells for task in cell.tasks)

    def narrowed(self, tasks: Iterable[Task]) -> Graph:
        """With only these tasks, in this order. Any other input is computed when it is asked for."""
        narrow, wanted = copy.copy(self), list(tasks)
        texts = [task.text for task in wanted if isinstance(task, Fit)]
        narrow.cells, narrow.tasks = [], list({task.key: task for task in (*texts, *wanted)}.values())
        return narrow

    def _expand(self) -> Iterator[Cell]:
        spec, only = self.spec, self._only
        entries = [entry for entry in spec.entries if admits(only.methods, entry.name)]
        # Methods vary fastest, so that each training is scored, and can be dropped, soon after it.
        points = sorted(
            (seed, k, index)
            for index, entry in enumerate(entries)
            for seed in spec.seeds_of(entry)
            for k in spec.shots_of(entry)
            if (not k or admits(only.shots, k)) and (not (k or seed) or admits(only.seeds, seed))
        )
        for backbone, source in self.sources.items():
            wirings = [
                Wiring(backbone, source, entry, spec.protocol, partial(self._text, backbone, entry))
                for entry in entries
            ]
            for dataset in self.datasets.values():
                tests = self._tests(dataset)
                for seed, k, index in points:
                    if not borrows(entries[index], min(k, dataset.depth)):
                        yield from wirings[index].cells(dataset, k, seed, tests, [])
                    elif len(self.datasets) == len(spec.datasets):
                        yield from wirings[index].cells(dataset, k, seed, tests, self._lenders_to(dataset))
                    else:  # with fewer lenders the same cell would get another result
                        self.left_out += len(tests)

    def _tests(self, dataset: Splits) -> dict[Splits, Target]:
        shifted = [self.opened[each.name] for each in self._entries[dataset.name].eval_sets]
        return {
            each: Target("test set", each.test, () if each is dataset else each.columns_in(dataset))
            for each in (dataset, *shifted)
        }

    def _lenders_to(self, dataset: Splits) -> list[Splits]:
        if dataset not in self._lenders:
            self._lenders[dataset] = [
                other for _, other in sorted(self.datasets.items()) if other is not dataset and len(other.val)
            ]
            own = {file.sha256 for file in (*dataset.val.files, *dataset.test.files)}
            for other in self._lenders[dataset]:
                if sum(file.sha256 in own for file in other.val.files) > _STRAY_OVERLAP * len(other.val):
                    raise DataError(
                        f"{dataset.name} and {other.name} share images, so alpha borrowed from one would "
                        "leak labels of the other. Put them in separate specs."
                    )
        return self._lenders[dataset]

    def _text(self, backbone: str, entry: MethodEntry, dataset: Splits) -> EmbedText:
        place = (
            backbone,
            dataset.name,
            f"{entry.class_text} {entry.common.prompts} {entry.method.prompts_by_default}",
        )
        if place not in self._texts:
            sentences = self._sentences(self._entries[dataset.name], dataset.classes, entry)
            self._texts[place] = EmbedText(dataset.name, self.sources[backbone], dataset.classes, *sentences)
        return self._texts[place]
