"""`awe-spec predict`."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.data.folders import image_paths
from awe_spec.data.image_inputs import identify
from awe_spec.data.images import ImageFile
from awe_spec.methods.predictor import Predictor
from awe_spec.serving.model_folder import load_model
from awe_spec.serving.rows import Prediction, classify_rows
from awe_spec.serving.sorting import Sorter

log = logging.getLogger(__name__)


def predict(
    model: Predictor | str | Path,
    paths: Iterable[str | Path],
    *,
    top_k: int = 1,
    device: str = "auto",
    sort_into: str | Path | None = None,
) -> Iterator[Prediction]:
    """Classify files, and the images under folders, as a stream. An unreadable one stops nothing.

    With `sort_into`, each is copied to its class's folder there as the stream is read.
    """
    classifier = model if isinstance(model, Predictor) else load_model(model, device)
    if not classifier.familiarity:
        log.info("This model does not record what its photos look like, so it marks no image as unfamiliar.")
    rows = classify_rows(
        classifier, _files([paths] if isinstance(paths, str | Path) else paths), _open, top_k
    )
    return rows if sort_into is None else _sorted(rows, Sorter(Path(sort_into), classifier.classes))


def _sorted(rows: Iterable[Prediction], sorter: Sorter) -> Iterator[Prediction]:
    for row in rows:
        if row.guesses:
            sorter.copy(Path(row.path), None if row.unfamiliar else row.guesses[0][0])
        yield row


def _files(paths: Iterable[str | Path]) -> Iterator[tuple[str, str | None]]:
    """Each path, with what was wrong if it could not be listed."""
    for path in map(Path, paths):
        problems: list[str] = []
        inside = image_paths(path, report=problems.append) if path.is_dir() else []
        yield from [(str(path / each), None) for each in inside] or [(str(path), None)]
        yield from ((problem.partition(": ")[0], problem) for problem in problems)


def _open(problem: str | None, path: str) -> ImageFile:
    if problem or Path(path).is_dir():
        raise DataError(problem or f"{path}: no images in this folder.")
    return identify(path)
