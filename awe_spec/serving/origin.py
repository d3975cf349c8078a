"""What a model was made from, which decides whether a new model may take its place."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from awe_spec.data.images import ImageFile

_MARK = 8


def photo_marks(files: Iterable[ImageFile]) -> dict[str, str]:
    """The part of a model's provenance that recognises its photos: the start of each one's hash."""
    return {"photo_marks": _marks(files)}


def held_out_marks(files: Sequence[ImageFile], wrong: Set[ImageFile]) -> dict[str, dict[str, str]]:
    """The part that says which held-out photos it got right, so that a refit can be compared with it."""
    return {"held_out": {"right": _marks(set(files) - wrong), "wrong": _marks(wrong)}}


def _marks(files: Iterable[ImageFile]) -> str:
    return " ".join(sorted(file.sha256[:_MARK] for file in files))


def succeeds(card: Mapping[str, Any], classes: Sequence[str], provenance: Mapping[str, Any]) -> bool:
    """Whether these classes and provenance are those of a new version of the model that `card` describes.

    That is the same result or training again, or a fit that shares a class with it, and over half
    of the photos of whichever has fewer.
    """
    match card, provenance:
        case {"provenance": {"result": {"run_id": then}}}, {"result": {"run_id": now}}:
            return bool(then == now)
        case {"provenance": {"photo_marks": str(then)}, "classes": list(earlier)}, {"photo_marks": now}:
            old, new = set(then.split()), set(now.split())
            return any(name in earlier for name in classes) and 2 * len(old & new) > min(len(old), len(new))
        case {"provenance": {"training": then}}, {"training": now}:
            return bool(then == now)
    return False
