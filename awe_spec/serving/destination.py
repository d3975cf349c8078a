"""What a folder may hold for a model to be written in its place."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from awe_spec.core.errors import DataError, ModelError, first_few
from awe_spec.core.files import read_json
from awe_spec.core.workspace import Workspace
from awe_spec.methods.predictor import Predictor
from awe_spec.serving.origin import succeeds
from awe_spec.serving.staging import recover, staged

CARD = "model.json"
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")


class Layout(NamedTuple):
    """The files and subfolders of one format."""

    name: str
    always: frozenset[str]
    sometimes: frozenset[str]


def check_destination(folder: Path, layout: Layout) -> None:
    """The folder must be writable, and hold nothing but an earlier model in the same format."""
    if Path.cwd().is_relative_to(real := folder.resolve()):
        raise ModelError(f"{real}: is the current folder, which a model would replace. Name a new one.")
    recover(real)
    present = {
        path.relative_to(folder).as_posix()
        for path in (*folder.glob("*"), *folder.glob("*/*"))
        if path.name not in _DESKTOP_FILES and not path.name.startswith("._")
    }
    foreign = present - layout.always - layout.sometimes
    if folder.is_file() or foreign or (present and not layout.always <= present):
        found = first_few(sorted(foreign or present)) or "a file"
        raise ModelError(
            f"{folder}: holds something other than {layout.name} ({found}). Name a new or empty folder."
        )
    try:  # the model is built beside its place, and then renamed
        tempfile.TemporaryFile(dir=next(each for each in real.parents if each.exists())).close()
    except OSError as cause:
        raise ModelError(f"{folder}: cannot be written ({cause.strerror}). Name another folder.") from None


def earlier_card(folder: Path) -> dict[str, Any] | None:
    """What the model in a folder says of itself. Empty if that is unreadable, and None with no model."""
    if not (folder / CARD).exists():
        return None
    try:
        card = read_json(folder / CARD)
    except DataError:
        return {}
    return card if isinstance(card, dict) else {}


def refuse_unrelated(folder: Path, classes: Sequence[str], provenance: Mapping[str, Any]) -> None:
    """Raise if `folder` has a model, unless a model with these classes and provenance succeeds it."""
    if (card := earlier_card(folder)) is not None and not succeeds(card, classes, provenance):
        names = card.get("classes")
        of = f" of {first_few(list(map(str, names)))}" if isinstance(names, list) else ""
        raise ModelError(
            f"{folder}: holds a model{of} that is not known to come from the same photos or result. "
            "Name another folder, or replace it with --replace (in Python, replace=True)."
        )


@contextmanager
def writing_model(
    classifier: Predictor, folder: Path, layout: Layout, workspace: Workspace | None, replace: bool
) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of `folder` if the block succeeds.

    `replace` allows an unrelated model to be replaced. Other files never are.
    """
    check_destination(folder := folder.resolve(), layout)
    with staged(folder, workspace or Workspace()) as scratch:
        if not replace:
            refuse_unrelated(folder, classifier.classes, classifier.provenance)
        yield scratch
