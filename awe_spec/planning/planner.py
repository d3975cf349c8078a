"""Expanding a spec, or a slice of it, into cells."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from awe_spec.core.errors import DataError, SpecError
from awe_spec.data.splits import Splits
from awe_spec.inputs.spec_inputs import Inputs
from awe_spec.methods import Endpoint
from awe_spec.models.features import FeatureSource
from awe_spec.planning.cell import Cell
from awe_spec.planning.class_texts import templates_for, text_task
from awe_spec.planning.method_tasks import MethodTasks
from awe_spec.planning.plan import Plan
from awe_spec.spec.class_protocols import divide_classes
from awe_spec.spec.fields import DatasetEntry
from awe_spec.spec.method_entry import MethodEntry
from awe_spec.spec.pools import PooledTestSet
from awe_spec.tasks.choose_setting import ChooseSetting
from awe_spec.tasks.embed_text import EmbedText
from awe_spec.tasks.fit import Fit
from awe_spec.tasks.scored import Target

_STRAY_OVERLAP = 0.02  # unrelated web datasets do share the odd image


def make_plan(inputs: Inputs) -> Plan:
    """The plan of a spec whose inputs have been opened."""
    spec, planner = inputs.spec, _Planner(inputs)
    cells = list(planner.cells())
    if not cells:
        reason = "Its cells borrow alpha from datasets outside it. " if planner.left_out else ""
        raise SpecError(f"That slice of {spec.name} has no cell to run. {reason}Widen it.")
    empty = Plan(spec.name, inputs.device, (), (), spec.protocol.keep_checkpoints, planner.left_out)
    return empty.with_cells(cells)


class _Planner:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._spec = inputs, inputs.spec
        self._datasets = inputs.only.datasets_of(inputs.spec)
        self._parts = {
            each.name: divide_classes(inputs.datasets[each.name], inputs.spec.protocol.classes)
            for each in self._datasets
        }
        self.left_out = 0
        # Thousands of cells ask for the same few of these.
        self._text_task = cache(self._make_text_task)
        self._borrowable = cache(self._find_borrowable)

    def cells(self) -> Iterator[Cell]:
        spec, only = self._spec, self._inputs.only
        entries = only.entries_of(spec)
        # Methods vary fastest, so that each training is scored, and can be dropped, soon after it.
        points = sorted(
            (seed, k, index)
            for index, entry in enumerate(entries)
            for seed in spec.seeds_of(entry)
            for k in spec.shots_of(entry)
            if only.has(k, seed)
        )
        for backbone, source in self._inputs.backbones.items():
            methods = [
                [
                    MethodTasks(
                        backbone,
                        source,
                        candidate,
                        partial(self._text, source, entry),
                        spec.shots_of(entry),
                        spec.protocol.seeds,
                        self._start_of(backbone, source, entry),
                    )
                    for candidate in entry.candidates
                ]
                for entry in entries
            ]
            for dataset in self._datasets:
                same_classes, other_classes = self._test_sets(dataset)
                for seed, shots, index in points:
                    candidates = [
                        list(self._cells_of(each, dataset, shots, seed, same_classes, other_classes))
                        for each in methods[index]
                    ]
                    if entries[index].select and all(candidates):
                        yield from self._selected(entries[index], methods[index], candidates)
                    elif not entries[index].select:
                        yield from candidates[0]

    def _start_of(
        self, backbone: str, source: FeatureSource, entry: MethodEntry
    ) -> Callable[[int], Fit] | None:
        """The source's training is the one that a cell of its own would have, so the two are shared."""
        if not (start := entry.starts_from):
            return None
        # A dataset that is its own source lends only the classes that the protocol trains on.
        dataset = self._inputs.datasets[start.dataset]
        if any(each.name == start.dataset for each in self._spec.datasets):
            dataset = divide_classes(dataset, self._spec.protocol.classes)[0]
        text_of = partial(self._text, source, start.method)
        tasks = MethodTasks(backbone, source, start.method, text_of, [start.shots], self._spec.protocol.seeds)
        return lambda seed: tasks.model(dataset, min(start.shots, dataset.depth), seed).fit

    def _selected(
        self, entry: MethodEntry, methods: list[MethodTasks], candidates: list[list[Cell]]
    ) -> Iterator[Cell]:
        """One cell for each test set. All share one choice, made on the classes that are trained on."""
        assert entry.select
        first = candidates[0][0]
        trained, k = first.fitted_on, min(first.shots, first.fitted_on.depth)
        trials = {
            each.entry.point_text: each.trials(
                entry.select, trained, k, first.seed, self._borrowable(trained) if each.borrows(k) else []
            )
            for each in methods
        }
        choice = ChooseSetting(first.evaluation.title, methods[0].source, trials)
        for cells in zip(*candidates, strict=True):
            validated = entry.select == "val" or any(cell.labels_used == "shots+val" for cell in cells)
            yield replace(
                cells[0],
                entry=entry,
                labels_used="shots+val" if validated else first.labels_used,
                borrowed_from=sorted({name for cell in cells for name in cell.borrowed_from}),
                choice=choice,
                candidates=cells,
            )

    def _test_sets(self, dataset: DatasetEntry) -> tuple[dict[Splits, Target], list[Splits]]:
        """Those whose classes a model of this dataset knows, and those that have other classes."""
        (trained, *unseen), opened = self._parts[dataset.name], self._inputs.datasets
        same = {trained: Target("test set", trained.test)}
        for pooled in (PooledTestSet(trained, pool) for pool in self._spec.protocol.pools):
            same[pooled] = Target("test set", pooled.test, pools=pooled.pools)
        for shifted in (opened[each.name] for each in dataset.eval_sets):
            same[shifted] = Target("test set", shifted.test, shifted.columns_in(trained))
        return same, [*unseen, *(opened[each.name] for each in dataset.transfer_to)]

    def _cells_of(
        self,
        method: MethodTasks,
        dataset: DatasetEntry,
        shots: int,
        seed: int,
        same_classes: dict[Splits, Target],
        other_classes: list[Splits],
    ) -> Iterator[Cell]:
        trained = self._parts[dataset.name][0]
        tests = [(trained, same_classes)]
        if not shots:  # it learns nothing from labels, so it starts afresh on other classes
            tests += [(each, {each: Target("test set", each.test)}) for each in other_classes]
        elif method.entry.method.takes_other_classes():
            renamed = {
                each: Target("test set", each.test, text=method.text_of(each)) for each in other_classes
            }
            tests = [(trained, same_classes | renamed)]
        for fitted_on, targets in tests:
            k = min(shots, fitted_on.depth)
            if method.borrows(k) and len(self._datasets) < len(self._spec.datasets):
                self.left_out += len(targets)  # with fewer datasets, the same cell would get another result
                continue
            others = self._borrowable(fitted_on) if method.borrows(k) else []
            model = method.model(fitted_on, k, seed, others)
            for eval_set, target in targets.items():
                curves = dict(model.curves)
                # These are recorded for figures, and are input to nothing.
                for part in (
                    self._spec.protocol.curves if k and isinstance(model.fit.method, Endpoint) else ()
                ):
                    scored = target if part == "test" else Target("shots", fitted_on.shots(seed, k))
                    curves[part] = method.sweep(model.fit, scored)
                yield Cell(
                    backbone=method.backbone,
                    dataset=self._inputs.datasets[dataset.name],
                    fitted_on=fitted_on,
                    eval_set=eval_set,
                    entry=method.entry,
                    shots=shots,
                    seed=seed,
                    evaluation=method.evaluation(model, target),
                    curves=curves,
                    labels_used=model.labels_used,
                    borrowed_from=[each.root_name for each in others],
                )

    def _find_borrowable(self, dataset: Splits) -> list[Splits]:
        """The other datasets whose validation images may choose this one's alpha."""
        own_entry = next(each for each in self._datasets if each.name == dataset.root_name)
        targets = {each.name for each in own_entry.transfer_to}  # its models are tested there without labels
        trained = (parts[0] for name, parts in sorted(self._parts.items()) if name not in targets)
        others = [other for other in trained if other is not dataset and len(other.val)]
        own = {file.sha256 for file in (*dataset.val.files, *dataset.test.files)}
        for other in others:
            if sum(file.sha256 in own for file in other.val.files) > _STRAY_OVERLAP * len(other.val):
                raise DataError(
                    f"{dataset.name} and {other.name} share images, so alpha borrowed from one would "
                    "leak labels of the other. Put them in separate specs."
                )
        return others

    def _text(self, source: FeatureSource, entry: MethodEntry, dataset: Splits) -> EmbedText:
        named = self._spec.named_set(dataset.root_name)
        templates = templates_for(entry, named.prompts, named.usual_prompts)
        return self._text_task(source, dataset, templates, entry.class_text != "prompts")

    def _make_text_task(
        self, source: FeatureSource, dataset: Splits, templates: tuple[str, ...], described: bool
    ) -> EmbedText:
        inputs, name = self._inputs, dataset.root_name
        words = inputs.class_words.get(name, {})
        return text_task(source, dataset, templates, described, inputs.descriptions.get(name), words)
