"""Results beside published figures. A difference is given only where the two are comparable."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from awe_spec.core.errors import AweSpecError
from awe_spec.core.shipped import shipped
from awe_spec.reports.compare import MIN_SEEDS, margin
from awe_spec.reports.study import MARKS, Study
from awe_spec.reports.tables import Entry, Line, Table
from awe_spec.results.lock import Lock

_AVERAGE = "average"
_PAPER_DATASETS = {
    "imagenet",
    "caltech101",
    "oxford_pets",
    "stanford_cars",
    "flowers102",
    "food101",
    "fgvc_aircraft",
    "sun397",
    "dtd",
    "eurosat",
    "ucf101",
}
_POOLED = "pool_seeds"


@dataclass(frozen=True)
class Published:
    source: str
    backbone: str
    accuracy: float
    seeds: int
    prompt: str
    settings: dict[str, object]


def _read() -> dict[tuple[str, str, int], list[Published]]:
    figures = defaultdict(list)
    with shipped("registry/published/accuracies.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["source"] != "awe-table-4":  # its averages are over datasets that vary by column
                figure = Published(
                    row["source"],
                    row["backbone"],
                    float(row["accuracy"]),
                    int(row["seeds"]),
                    row["prompt"],
                    json.loads(row["settings"] or "{}"),
                )
                figures[row["dataset"], row["method"], int(row["shots"])].append(figure)
    return figures


def against_published(study: Study) -> list[Table]:
    if (lock := study.lock) is None:
        raise AweSpecError(
            f"{study.name}: its lock file says whether results are comparable, and is missing. Restore it."
        )
    figures, tables = _read(), []
    for backbone in study.grid.backbones:
        lines: dict[str, list[Line]] = {name: [] for name in (_AVERAGE, *study.grid.eval_sets)}
        for method in (name for name in study.methods if name in lock.grid.shots):
            algorithm = lock.method(method)["method"]
            for k in study.grid.shots[method]:
                matched: dict[str, Published] = {}
                for dataset in study.grid.eval_sets:
                    if candidates := figures.get((dataset, algorithm, k)):
                        figure = min(
                            candidates,
                            key=lambda each: (
                                each.backbone != backbone,
                                len(_obstacles(lock, backbone, [dataset], method, each)),
                            ),
                        )
                        lines[dataset] += _line(study, lock, backbone, [dataset], method, k, figure)
                        matched |= (
                            {dataset: figure}
                            if figure.backbone == backbone and figure.source.startswith("awe")
                            else {}
                        )
                whole = [
                    each for each in figures.get((_AVERAGE, algorithm, k), ()) if each.backbone == backbone
                ]
                if len(matched) > 1:
                    mean = replace(
                        next(iter(matched.values())),
                        source="awe",
                        accuracy=fmean(each.accuracy for each in matched.values()),
                    )
                    lines[_AVERAGE] += _line(study, lock, backbone, list(matched), method, k, mean)
                elif whole and study.grid.eval_sets.keys() >= _PAPER_DATASETS:
                    lines[_AVERAGE] += _line(
                        study, lock, backbone, sorted(_PAPER_DATASETS), method, k, whole[0]
                    )
        notes = [
            "Beyond noise: outside the 95% interval that our spread over seeds gives for the two means.",
            "An average is over the datasets that the source has at that number of shots.",
            *(
                f"{mark} {meaning}."
                for mark, meaning in MARKS.items()
                if any(mark in line.entries[1].text for each in lines.values() for line in each)
            ),
        ]
        columns = ["Shots", "Ours", "Theirs", "Difference", "Verdict", "Source"]
        tables += [
            Table(f"{name} against published figures, {backbone}", columns, each, notes)
            for name, each in lines.items()
            if each
        ]
    if not tables:
        raise AweSpecError(
            f"{study.name}: no published figure is on file for its datasets, methods and shots."
        )
    return tables


def _line(
    study: Study, lock: Lock, backbone: str, datasets: Sequence[str], method: str, k: int, figure: Published
) -> list[Line]:
    ours = study.summary(backbone, [(name, name) for name in datasets], method, k)
    if ours is None or ours.mean is None:
        return []
    difference: float | None = ours.mean - figure.accuracy
    rows = [row for name in datasets for row in study.cell_rows(backbone, (name, name), method, k)]
    obstacles = _obstacles(lock, backbone, datasets, method, figure)
    obstacles += ["alpha from a prior"] * any(row.alpha_source == "prior" for row in rows)
    obstacles += ["fewer shots"] * any(
        min(k, each.get("max_shots", k)) < k for each in lock.spec["datasets"] if each["name"] in datasets
    )
    if obstacles:
        difference, verdict = None, "not comparable: " + ", ".join(obstacles)
    elif ours.spread is None or ours.seeds < MIN_SEEDS:
        verdict = "too few seeds to tell" if k else "no seeds involved"
    else:
        noise = margin(ours.spread, ours.seeds) * (1 + ours.seeds / figure.seeds) ** 0.5
        verdict = "beyond noise" if abs(ours.mean - figure.accuracy) > noise else "within noise"
    source = figure.source + (f", {len(datasets)} datasets" if len(datasets) > 1 else "")
    entries = [
        Entry.of(k),
        replace(Entry.of(ours.mean), text=f"{ours.mean:.2f}{ours.caveats}"),
        Entry.of(figure.accuracy),
        Entry.of(difference, "+.2f"),
        Entry.of(verdict),
        Entry.of(source),
    ]
    return [Line(method, study.labels(method), False, entries)]


def _obstacles(
    lock: Lock, backbone: str, datasets: Sequence[str], method: str, figure: Published
) -> list[str]:
    entries = [each for each in lock.spec["datasets"] if each["name"] in datasets]
    settings, ours, theirs = (
        lock.method(method),
        dict(lock.non_default.get(method, {})),
        dict(figure.settings),
    )
    # No one-shot figure asks for pooling. Alpha is borrowed there, so both kinds of row are the same.
    we_pool, they_pool = ours.pop(_POOLED, False), theirs.pop(_POOLED, False)
    prompts = [settings.get("prompts") or each.get("prompts") or [""] for each in entries]
    checks = {
        f"theirs is {figure.backbone}": figure.backbone != backbone.replace("-quickgelu/", "/"),
        "other data": any(
            each.get("images") or (each["name"] in lock.datasets and lock.datasets[each["name"]].departures)
            for each in entries
        ),
        "capped evaluation": any(
            each.capped for each in lock.results if each.method == method and each.dataset in datasets
        ),
        "their prompts are unknown": figure.prompt == "unknown",
        "other prompts": figure.prompt != "unknown"
        and (
            any(each != [figure.prompt] for each in prompts)
            or settings.get("class_text", "prompts") != "prompts"
        ),
        "other settings": ours != theirs,
        f"their alpha pools the seeds (set {_POOLED})": they_pool and not we_pool,
    }
    return [reason for reason, holds in checks.items() if holds]
