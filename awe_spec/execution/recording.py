"""Collecting finished cells into a lock."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.splits import Splits
from awe_spec.execution.cell import Cell
from awe_spec.execution.planner import Graph
from awe_spec.execution.scoring import ChooseAlpha
from awe_spec.execution.store import Store
from awe_spec.execution.task import in_order
from awe_spec.methods.registry import code_of
from awe_spec.models.weights import local_path
from awe_spec.results.lock import Grid, Lock, PinnedDataset, Result
from awe_spec.spec.fields import Spec

_CONFUSIONS_KEPT = 90  # all there can be among ten classes


def start_lock(graph: Graph, workspace: Workspace) -> Lock:
    spec = graph.spec
    has_paths = (
        any(map(local_path, spec.backbones))
        or any(each.images for each in spec.all_sets)
        or any(each.descriptions or each.support for each in spec.datasets)
    )
    backbones = {name: source.backbone for name, source in graph.sources.items()}
    return Lock(
        name=spec.name,
        spec_folder=Path(os.path.relpath(spec.base, workspace.root)).as_posix() if has_paths else ".",
        spec=spec.resolved(),
        grid=Grid(**spec.grid()),
        non_default={entry.name: entry.non_default for entry in spec.entries if entry.non_default},
        backbones={
            name: {
                "sha256": each.weights.sha256,
                "quick_gelu": each.weights.config["quick_gelu"],
                "precision": each.precision,
            }
            for name, each in backbones.items()
        },
        datasets={name: _pinned(splits, spec) for name, splits in graph.opened.items()},
    )


def _pinned(splits: Splits, spec: Spec) -> PinnedDataset:
    sizes = Counter(splits.test.labels)
    seeds = spec.protocol.seeds if splits.depth else []
    shots = sorted({min(k, splits.depth) for entry in spec.entries for k in spec.shots_of(entry)} - {0})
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
    facts = defaultdict(list)
    for task in in_order([cell.score]):
        facts["code"].append([task.kind, task.version])
        for name, value in task.facts().items():
            facts[name].append(value)
    return {name: digest(values)[:12] for name, values in sorted(facts.items()) if name != "seed"}


def add_result(lock: Lock, cell: Cell, store: Store) -> Result:
    score, fit = store.values(cell.score.key), cell.score.fit
    choice = store.values(cell.score.alpha.key) if isinstance(cell.score.alpha, ChooseAlpha) else {}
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
        accuracy=round(score["accuracy"], 4),
        alpha=choice.get("alpha"),
        labels_used=cell.labels_used,
        run_id=cell.run_id,
        alpha_source=choice.get("source", ""),
        transductive="unlabelled" in fit.data,
        eval_images=len(cell.eval_set.test),
        capped=cell.eval_set.capped or (cell.dataset.val_capped and cell.labels_used == "shots+val"),
        shortfall=cell.dataset.shortfall(shots),
        carried=shots > cell.dataset.depth,
        inputs=input_digests(cell),
        code=digest([fit.facts()["code"], cell.entry.rule and code_of(cell.entry.rule)])[:8],
        text=fit.text.facts()["prompts"][:8],
        predictions=score["predictions"],
        checkpoint=fit.key,
        environments=sorted(environments),
        borrowed_from=cell.borrowed_from,
        metrics=store.values(fit.key)["metrics"] | choice.get("steps", {}),
        curves={name: sweep.key for name, sweep in cell.curves.items()},
        correct=[correct.get(label, 0) for label in range(len(cell.eval_set.classes))],
        confusions=mistakes[:_CONFUSIONS_KEPT],
    )
    for sweep in cell.curves.values():
        lock.curves[sweep.key] = {
            name: [round(value, 4) for value in values] for name, values in store.values(sweep.key).items()
        }
    lock.environments |= environments
    lock.results.append(result)
    return result
