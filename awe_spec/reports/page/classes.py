"""Each class's accuracy, and which classes are taken for which."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from awe_spec.core.units import shots_text
from awe_spec.reports.study import pair_name, subject
from awe_spec.results.lock import Lock, Result

_MATRIX_CLASSES = 10  # up to here, the lock holds every confusion
_MISTAKES_SHOWN = 15


def class_sections(lock: Lock) -> Iterator[dict[str, Any]]:
    """For each test set, every method at its largest number of shots, summed over seeds."""
    groups: dict[tuple[str, str, str], dict[str, list[Result]]] = defaultdict(dict)
    for result in sorted(lock.results, key=lambda each: each.shots):
        kept = groups[result.label[:3]].setdefault(result.method, [])
        if kept and kept[0].shots < result.shots:
            kept.clear()
        kept.append(result)
    for (backbone, dataset, eval_set), methods in sorted(groups.items()):
        pinned = lock.datasets[eval_set]
        yield {
            "title": f"{pair_name((dataset, eval_set))}, {backbone}",
            "subject": subject([(dataset, eval_set)]),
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
        "name": results[0].method,
        "shots": shots_text(results[0].shots) if results[0].shots else "",
        "accuracy": [share.get((label, label)) for label in labels],
        "matrix": [[share.get((true, guess), 0) for guess in labels] for true in labels]
        if len(sizes) <= _MATRIX_CLASSES
        else None,
        "mistakes": [(*pair, share[pair]) for pair, _ in counts.most_common() if pair[0] != pair[1]][
            :_MISTAKES_SHOWN
        ],
    }
