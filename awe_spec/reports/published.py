"""Results beside published figures. A difference is given only where the two are comparable."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from awe_spec.core.errors import AweSpecError
from awe_spec.core.shipped import shipped
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.reports.statistics import MIN_SEEDS, margin
from awe_spec.reports.study import MARKS, Pair, Study, pair_name
from awe_spec.reports.tables import Entry, Line, Table
from awe_spec.results.lock import Lock

_AVERAGE = "average"
_TARGETS = (
    "caltech101", "oxford_pets", "stanford_cars", "flowers102", "food101",
    "fgvc_aircraft", "sun397", "dtd", "eurosat", "ucf101",
)  # fmt: skip
_AVERAGES = {
    **{
        _AVERAGE + part: [(name, name + part) for name in ("imagenet", *_TARGETS)]
        for part in ("", "/base", "/new")
    },
    f"{_AVERAGE} from imagenet": [("imagenet", name) for name in _TARGETS],
    f"{_AVERAGE} of shifted sets": [("imagenet", f"imagenet_{name}") for name in ("v2", "sketch", "a", "r")],
}
_POOLED = "pool_seeds"


@dataclass(frozen=True)
class Published:
    """One figure from a paper, and the conditions that gave it."""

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


def _groups(study: Study) -> dict[str, list[Pair]]:
    """The study's test sets, then the papers' averages that it has all of, by their names on file."""
    ours = set(study.pairs)
    averages = {name: pairs for name, pairs in _AVERAGES.items() if ours.issuperset(pairs)}
    return {pair_name(pair): [pair] for pair in study.pairs} | averages


def against_published(study: Study) -> list[Table]:
    """A table for each test set or average that has a published figure."""
    if (lock := study.lock) is None:
        raise AweSpecError(
            f"{study.name}: its lock file says whether results are comparable, and is missing. Restore it."
        )
    figures, groups, tables = _read(), _groups(study), []
    for backbone in study.grid.backbones:
        lines: dict[str, list[Line]] = defaultdict(list)
        for method in (name for name in study.methods if name in lock.grid.shots):
            algorithm = lock.method(method)["method"]
            for k in study.grid.shots[method]:
                matched: dict[Pair, Published] = {}
                for name, pairs in groups.items():
                    if candidates := figures.get((name, algorithm, k)):
                        figure = min(
                            candidates,
                            key=lambda each: (
                                each.backbone != backbone,
                                len(_obstacles(lock, backbone, pairs, method, each)),
                            ),
                        )
                        if (
                            len(pairs) == 1
                            and figure.backbone == backbone
                            and figure.source.startswith("awe")
                        ):
                            matched[pairs[0]] = figure
                        elif len(pairs) > 1 and (figure.backbone != backbone or len(matched) > 1):
                            continue
                        lines[name] += _line(study, lock, backbone, pairs, method, k, figure)
                if len(matched) > 1:
                    mean = fmean(each.accuracy for each in matched.values())
                    figure = replace(next(iter(matched.values())), source="awe", accuracy=mean)
                    lines[_AVERAGE] += _line(study, lock, backbone, list(matched), method, k, figure)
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
            for name, each in sorted(lines.items(), key=lambda item: not item[0].startswith(_AVERAGE))
            if each
        ]
    if not tables:
        raise AweSpecError(
            f"{study.name}: no published figure is on file for its datasets, methods and shots."
        )
    return tables


def _line(
    study: Study, lock: Lock, backbone: str, pairs: Sequence[Pair], method: str, k: int, figure: Published
) -> list[Line]:
    ours, datasets = study.summary(backbone, pairs, method, k), {dataset for dataset, _ in pairs}
    if ours is None or ours.mean is None:
        return []
    difference: float | None = ours.mean - figure.accuracy
    rows = [row for pair in pairs for row in study.cell_rows(backbone, pair, method, k)]
    obstacles = _obstacles(lock, backbone, pairs, method, figure)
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
    source = figure.source + (f", {len(pairs)} datasets" if len(pairs) > 1 else "")
    entries = [
        Entry.of(k),
        replace(Entry.of(ours.mean), text=f"{ours.mean:.2f}{ours.caveats}"),
        Entry.of(figure.accuracy),
        Entry.of(difference, "+.2f"),
        Entry.of(verdict),
        Entry.of(source),
    ]
    return [Line(method, study.labels(method), False, entries)]


def _prompt_on(dataset: str, figure: Published) -> str:
    """Empty for the catalogue's."""
    if figure.prompt != "single":
        return figure.prompt
    return "a photo of a {}." if len(catalogue()[dataset].templates) > 1 else ""


def _obstacles(lock: Lock, backbone: str, pairs: Sequence[Pair], method: str, figure: Published) -> list[str]:
    datasets = {name.partition("/")[0] for pair in pairs for name in pair}
    entries = [lock.dataset(name) for name in sorted(datasets)]
    settings, ours, theirs = (
        lock.method(method),
        dict(lock.non_default.get(method, {})),
        dict(figure.settings),
    )
    # No one-shot figure asks for pooling. Alpha is borrowed there, so both kinds of row are the same.
    we_pool, they_pool = ours.pop(_POOLED, False), theirs.pop(_POOLED, False)
    # A shifted set has no prompts of its own.
    prompted = [each for each in entries if not each["name"].startswith("imagenet_")]
    prompts = {each["name"]: settings.get("prompts") or each.get("prompts") or [""] for each in prompted}
    checks = {
        f"theirs is {figure.backbone}": figure.backbone != backbone.replace("-quickgelu/", "/"),
        "other data": any(
            each.get("images") or (each["name"] in lock.datasets and lock.datasets[each["name"]].departures)
            for each in entries
        ),
        "capped evaluation": any(
            each.capped for each in lock.results if each.method == method and each.label[1:3] in pairs
        ),
        "their prompts are unknown": figure.prompt == "unknown",
        "other prompts": figure.prompt not in ("unknown", "learned")
        and (
            any(each != [_prompt_on(name, figure)] for name, each in prompts.items())
            or settings.get("class_text", "prompts") != "prompts"
        ),
        "other settings": ours != theirs,
        f"their alpha pools the seeds (set {_POOLED})": they_pool and not we_pool,
    }
    return [reason for reason, holds in checks.items() if holds]
