"""Every random choice of images.

Each ranks paths by a SHA-256 hash, so none depends on the order of a listing, the platform or a
library's random generator.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from awe_spec.data.dataset import PARTS, Entry


def shuffled_by_class(entries: Iterable[Entry], classes: int, salt: str) -> list[list[Entry]]:
    def rank(entry: Entry) -> bytes:
        return hashlib.sha256(f"{salt}:{entry.path}".encode()).digest()

    groups: list[list[Entry]] = [[] for _ in range(classes)]
    for entry in entries:
        groups[entry.label].append(entry)
    return [sorted(group, key=rank) for group in groups]


def draw_shots(train: Iterable[Entry], classes: int, seed: int, depth: int) -> list[list[Entry]]:
    """Each class's first `depth` images in the seed's order. k shots are the first k of these."""
    return [group[:depth] for group in shuffled_by_class(train, classes, str(seed))]


def draw_split(
    entries: Iterable[Entry],
    classes: int,
    placed: Mapping[str, str] = {},
    copies: Mapping[str, str] = {},
) -> dict[str, list[Entry]]:
    """Half of each class for training, a fifth for validation and the rest for testing."""

    def shares(size: int) -> dict[str, int]:
        train = (size + 1) // 2
        val = min((size + 2) // 5, max(0, size - train - 1))
        return {"train": train, "val": val, "test": size - train - val}

    return _deal(shuffled_by_class(entries, classes, "split"), shares, placed, copies)


def carve_validation(
    train: list[Entry],
    classes: int,
    count: Callable[[int], int],
    placed: Mapping[str, str] = {},
    copies: Mapping[str, str] = {},
) -> dict[str, list[Entry]]:
    """Move `count(size)` images of each class from training to validation."""

    def shares(size: int) -> dict[str, int]:
        return {"val": count(size), "train": size - count(size)}

    return _deal(shuffled_by_class(train, classes, "val"), shares, placed, copies)


def _deal(
    by_class: list[list[Entry]],
    shares: Callable[[int], dict[str, int]],
    placed: Mapping[str, str],
    copies: Mapping[str, str],
) -> dict[str, list[Entry]]:
    """Give each image in turn to the first part that lacks its share of the class.

    `placed` gives the paths that already have a part, which they keep. `copies` names each path's
    group of copies. A group counts as one image, and goes to one part.
    """
    part_of = {copies.get(path, path): part for path, part in sorted(placed.items())}
    parts: dict[str, list[Entry]] = {part: [] for part in PARTS}
    for entries in by_class:
        groups = dict.fromkeys(copies.get(entry.path, entry.path) for entry in entries)
        lacking = Counter(shares(len(groups)))
        lacking.subtract(part_of[group] for group in groups if group in part_of)
        places = (part for part, count in lacking.items() for _ in range(count))
        part_of |= {group: next(places) for group in groups if group not in part_of}
        for entry in entries:
            parts[placed.get(entry.path) or part_of[copies.get(entry.path, entry.path)]].append(entry)
    return {part: sorted(chosen) for part, chosen in parts.items()}


def draw_stratified(entries: list[Entry], classes: int, limit: int | None) -> list[Entry]:
    """At most `limit` entries, with the classes in proportion. A higher limit only adds to them."""
    if limit is None or len(entries) <= limit:
        return entries
    ranked = [
        # Every class gets its first image before any gets a second.
        ((position + 0.5) / len(group) if position else 0.0, entry)
        for group in shuffled_by_class(entries, classes, "cap")
        for position, entry in enumerate(group)
    ]
    return [entry for _, entry in sorted(ranked)[:limit]]
