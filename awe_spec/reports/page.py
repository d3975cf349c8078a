"""One self-contained HTML page with the tables, figures, classes and provenance."""

import base64
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from awe_spec.reports.study import Study, pair_name
from awe_spec.reports.tables import Table
from awe_spec.results.lock import Lock, Result

_MATRIX_CLASSES = 10  # up to here, the lock holds every confusion
_MISTAKES_SHOWN = 15


def html_page(study: Study, tables: Sequence[Table], figures: Mapping[str, bytes]) -> str:
    """Figures go in as images, and the page has no script, so no name can become markup."""
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    )
    images = {
        name.removesuffix(".svg"): base64.b64encode(content).decode()
        for name, content in figures.items()
        if name.endswith(".svg")
    }
    by_set = defaultdict(list)
    for row in sorted([*study.rows, *study.stale], key=lambda row: row.label):
        by_set[f"{pair_name((row.dataset, row.eval_set))}, {row.backbone}"].append(row)
    return template.render(
        study=study,
        tables=tables,
        images=images,
        rows=by_set,
        classes=list(_class_sections(study.lock)) if study.lock else [],
    )


def _class_sections(lock: Lock) -> Iterator[dict[str, Any]]:
    """For each test set, every method at its largest number of shots, summed over seeds."""
    groups: dict[tuple[str, str, str], dict[str, list[Result]]] = defaultdict(dict)
    for result in sorted(lock.results, key=lambda each: each.shots):
        kept = groups[result.label[:3]].get(result.method, [])
        groups[result.label[:3]][result.method] = [
            *(each for each in kept if each.shots == result.shots),
            result,
        ]
    for (backbone, dataset, eval_set), methods in sorted(groups.items()):
        pinned = lock.datasets[eval_set]
        yield {
            "title": f"{pair_name((dataset, eval_set))}, {backbone}",
            "names": pinned.classes,
            "methods": [
                _method_view(methods[name], pinned.test_sizes) for name in lock.grid.shots if name in methods
            ],
        }


def _method_view(results: list[Result], sizes: list[int]) -> dict[str, Any]:
    counts: Counter[tuple[int, int]] = Counter()
    for result in results:
        counts.update({(label, label): count for label, count in enumerate(result.correct)})
        counts.update({(true, guess): count for true, guess, count in result.confusions})
    share = {
        pair: 100 * count / (len(results) * sizes[pair[0]])
        for pair, count in counts.items()
        if sizes[pair[0]]
    }
    labels = range(len(sizes))
    return {
        "name": results[0].method + (f", k = {results[0].shots}" if results[0].shots else ""),
        "accuracy": [share.get((label, label)) for label in labels],
        "matrix": [[share.get((true, guess), 0) for guess in labels] for true in labels]
        if len(sizes) <= _MATRIX_CLASSES
        else None,
        "mistakes": [(*pair, share[pair]) for pair, _ in counts.most_common() if pair[0] != pair[1]][
            :_MISTAKES_SHOWN
        ],
    }
