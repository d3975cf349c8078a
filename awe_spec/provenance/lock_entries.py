"""A lock's entries: the spec and its inputs, and a result for each finished cell."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from awe_spec.core.errors import SpecError
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.recognising import catalogue_name
from awe_spec.data.splits import AbsentSplits, Splits
from awe_spec.inputs.spec_inputs import Inputs
from awe_spec.methods.registry import origin_of
from awe_spec.models.backbone_names import local_paths
from awe_spec.planning.cell import Cell
from awe_spec.results.lock import Basis, Grid, Lock, PinnedDataset, Result
from awe_spec.results.metrics import METRICS
from awe_spec.results.predictions import Predictions
from awe_spec.results.rows import Row
from awe_spec.runtime.store import Store
from awe_spec.spec.class_protocols import divide_classes
from awe_spec.spec.fields import Spec
from awe_spec.spec.pools import PooledTestSet
from awe_spec.tasks.choose_alpha import ChooseAlpha
from awe_spec.tasks.task import arithmetic, in_order

_CONFUSIONS_KEPT = 90  # all there can be among ten classes


def empty_lock(spec: Spec, workspace: Workspace) -> Lock:
    """A lock with the spec in it, and as yet no weights, data or results."""

    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, workspace.root)).as_posix()

    has_paths = (
        any(map(local_paths, spec.backbones))
        or any(each.images for each in spec.all_sets)
        or any(each.class_names for each in spec.named_sets)
        or any(
            each.descriptions or each.support or each.shot_lists for each in (*spec.datasets, *spec.sources)
        )
        or any(each.descriptions for own in spec.datasets for each in own.transfer_to)
    )
    origins = {
        entry.name: [origin for part in entry.parts if (origin := origin_of(part))] for entry in spec.entries
    }
    return Lock(
        name=spec.name,
        spec_file=relative(spec.file) if spec.file else None,
        spec_folder=relative(spec.base) if has_paths else ".",
        spec=spec.resolved(),
        grid=Grid(**spec.grid()),
        non_default={entry.name: entry.non_default for entry in spec.entries if entry.non_default},
        plugins={name: found for name, found in origins.items() if found},
    )


def start_lock(inputs: Inputs, workspace: Workspace) -> Lock:
    """A lock that pins these inputs, and has no results yet."""
    spec, lock = inputs.spec, empty_lock(inputs.spec, workspace)
    for name, source in inputs.backbones.items():
        weights, precision = source.backbone.weights, source.backbone.precision
        lock.backbones[name] = {
            "sha256": weights.sha256,
            "quick_gelu": weights.config["quick_gelu"],
            "precision": precision,
        }
        if joined := source.backbone.parts[1:]:
            lock.backbones[name]["joined_sha256"] = [part.weights.sha256 for part in joined]
    parts = []
    for dataset in (inputs.datasets[each.name] for each in inputs.only.datasets_of(spec)):
        parts += divide_classes(dataset, spec.protocol.classes)
        parts += [PooledTestSet(dataset, pool) for pool in spec.protocol.pools]
    lock.datasets = {each.name: _pinned(each, spec) for each in (*inputs.datasets.values(), *parts)}
    return lock


def _pinned(splits: Splits, spec: Spec) -> PinnedDataset:
    sizes = Counter(splits.test.labels)
    seeds = spec.protocol.seeds if splits.depth else []
    shots = sorted({min(k, splits.depth) for k in spec.shots_from(splits.root_name)} - {0})
    draws = {f"{seed}/{k}": splits.shots(seed, k).key[:12] for seed in seeds for k in shots}
    return PinnedDataset(
        manifest=splits.digest[:16],
        draws=draws,
        classes=splits.classes,
        departures=list(splits.departures),
        test_sizes=[sizes[label] for label in range(len(splits.classes))],
    )


def input_digests(cell: Cell) -> dict[str, str]:
    """What the cell's accuracy depends on, by kind."""
    facts: dict[str, list[Any]] = defaultdict(list)
    for task in in_order(cell.deciding_tasks):
        facts["code"].append([task.kind, task.version])
        for name, value in task.facts().items():
            facts[name].append(value)
    if cell.choice:  # how many fits its folds share depends on the images, which may not be at hand
        facts.update({name: sorted(set(map(digest, values))) for name, values in facts.items()})
    return {name: digest(values)[:12] for name, values in sorted(facts.items()) if name != "seed"}


def remarks_on(cell: Cell, chosen: str) -> dict[str, Any]:
    """The fields of a result that say how to read it, and that follow from the plan and its choice."""
    cell = cell.settled(chosen)
    method, rule, dataset = cell.entry.method, cell.entry.rule, cell.fitted_on
    tested = cell.eval_set if cell.eval_set.root_name != cell.dataset.name else cell.dataset
    tuned_on = method.tuned_on | (rule.tuned_on if rule else frozenset())
    by_dataset = cell.evaluation.fit.method.model_dump(mode="json", include=method.left_to_dataset())
    remarks = {
        "settings": by_dataset | (cell.entry.point if chosen else {}),
        "tuned_here": bool(tuned_on) and catalogue_name(tested.name, tested.classes) in tuned_on,
    }
    if isinstance(cell.dataset, AbsentSplits):
        return remarks
    return remarks | {"same_shots": 0 < max(dataset.class_sizes) <= min(cell.shots, dataset.depth)}


def _scores(cell: Cell, store: Store) -> dict[str, float]:
    """A metric that is newer than the stored scores is worked out from the stored predictions."""
    scores = dict(store.values(cell.evaluation.key))
    if (lacking := METRICS.keys() - scores.keys()) and (tensors := store.tensors(cell.evaluation.key)):
        scores |= {name: METRICS[name].score(Predictions.stored(tensors)) for name in lacking}
    return {name: round(scores[name], 4) for name in METRICS if scores.get(name) is not None}


def add_result(lock: Lock, cell: Cell, store: Store) -> Result:
    """Add a finished cell's result to the lock."""
    setting: dict[str, Any] = store.values(cell.choice.key) if cell.choice else {"chosen": "", "steps": {}}
    settled = cell.settled(setting["chosen"])
    evaluation, scores = settled.evaluation, _scores(settled, store)
    columns: dict[str, Any] = {name: value for name, value in scores.items() if name in Row.model_fields}
    score, fit, start = store.values(evaluation.key), evaluation.fit, cell.entry.starts_from
    choice = store.values(evaluation.alpha.key) if isinstance(evaluation.alpha, ChooseAlpha) else {}
    records = filter(None, (store.record(task.key) for task in cell.tasks))
    environments = {digest(record.environment)[:8]: record.environment for record in records}
    correct = {label: count for label, predicted, count in score["confusion"] if label == predicted}
    mistakes = sorted((each for each in score["confusion"] if each[0] != each[1]), key=lambda each: -each[2])
    backbone, dataset, eval_set, method, shots, seed = cell.label
    result = Result(
        backbone=backbone,
        dataset=dataset,
        eval_set=eval_set,
        method=method,
        shots=shots,
        seed=seed,
        **columns,
        scores={name: value for name, value in scores.items() if name not in Row.model_fields},
        trained_parameters=score.get("trained_parameters"),
        chosen=setting["chosen"],
        gflop=float(f"{arithmetic(cell.training_tasks):.4g}"),
        evaluation=evaluation.key,
        fitted_on="" if cell.fitted_on is cell.dataset else cell.fitted_on.name,
        alpha=choice.get("alpha"),
        labels_used=cell.labels_used,
        run_id=cell.run_id,
        alpha_source=choice.get("source", ""),
        transductive="unlabelled" in fit.data,
        eval_images=len(cell.eval_set.test),
        capped=cell.eval_set.capped or (cell.fitted_on.val_capped and cell.labels_used == "shots+val"),
        shortfall=cell.fitted_on.shortfall(shots),
        carried=shots > cell.fitted_on.depth,
        inputs=input_digests(cell),
        **remarks_on(cell, setting["chosen"]),
        predictions=score["predictions"],
        checkpoint=fit.key,
        environments=sorted(environments),
        borrowed_from=cell.borrowed_from,
        started_from={"dataset": start.dataset, "checkpoint": fit.start.key} if start and fit.start else {},
        metrics=store.values(fit.key)["metrics"] | choice.get("steps", {}) | setting["steps"],
        curves={name: sweep.key for name, sweep in settled.curves.items()},
        correct=[correct.get(label, 0) for label in range(len(cell.eval_set.classes))],
        confusions=mistakes[:_CONFUSIONS_KEPT],
    )
    for sweep in settled.curves.values():
        lock.curves[sweep.key] = {
            name: [round(value, 4) for value in values] for name, values in store.values(sweep.key).items()
        }
    lock.environments |= environments
    lock.results.append(result)
    return result


def recorded_spec(basis: Basis, workspace: Workspace, methods: Collection[str] | None = None) -> Spec:
    """The spec as it ran. With `methods` it has only those, and so needs no other's plug-in."""
    names = [each.get("name", each["method"]) for each in basis.spec["methods"]]
    kept = [name for name in names if methods is None or name in methods]
    try:
        spec = Spec.model_validate(basis.spec | {"methods": list(map(basis.method, kept))})
    except ValidationError as cause:
        error = cause.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        match error["loc"]:
            case ("methods", int(index), *_) if origins := basis.plugins.get(kept[index]):
                supplied = " and ".join(" ".join(list(each.values())[-2:]) for each in origins)
                remedy = "Pass it with --plugin" if "file" in origins[0] else "Install that"
                problem = f"{kept[index]} came from the plug-in {supplied}. {remedy}"
        raise SpecError(f"The spec recorded for {basis.spec['name']} does not load: {problem}.") from None
    return spec.at(workspace.root / basis.spec_folder)
