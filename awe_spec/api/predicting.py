"""`awe-spec predict` and `awe-spec export`."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from awe_spec.api.tracing import load_checkpoint
from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.folders import image_paths
from awe_spec.data.image_inputs import identify
from awe_spec.data.images import ImageFile
from awe_spec.methods.predictor import Predictor
from awe_spec.models.threads import map_on_cores
from awe_spec.results.lock import find_result
from awe_spec.serving.model_folder import check_destination, load_model, refuse_unrelated, save_model

_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Prediction:
    """What a model says of one file."""

    path: str
    guesses: list[tuple[str, float]]
    """Labels with their confidence, the likeliest first. Empty if there is an `error`."""
    error: str | None = None


def predict(
    model: Predictor | str | Path, paths: Iterable[str | Path], *, top_k: int = 1, device: str = "auto"
) -> Iterator[Prediction]:
    """Classify files, and the images under folders, as a stream. An unreadable one stops nothing."""
    classifier = model if isinstance(model, Predictor) else load_model(model, device)
    return _stream(classifier, _files([paths] if isinstance(paths, str | Path) else paths), top_k)


def _stream(classifier: Predictor, files: Iterator[Path | str], top_k: int) -> Iterator[Prediction]:
    for part in itertools.batched(files, _IMAGES_AT_ONCE):
        opened = list(map_on_cores(_open, part))
        best = classifier.probabilities([each for each in opened if isinstance(each, ImageFile)]).topk(
            min(top_k, len(classifier.classes))
        )
        rows = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        for path, each in zip(part, opened, strict=True):
            if isinstance(each, str):
                yield Prediction(
                    str(path).partition(": ")[0] if isinstance(path, str) else str(path), [], each
                )
            else:
                labels, confidences = next(rows)
                yield Prediction(
                    str(path),
                    [
                        (classifier.classes[label], value)
                        for label, value in zip(labels, confidences, strict=True)
                    ],
                )


def _files(paths: Iterable[str | Path]) -> Iterator[Path | str]:
    """Paths, and what was wrong with the places that could not be listed."""
    for path in map(Path, paths):
        problems: list[str] = []
        yield from [
            path / inside for inside in (image_paths(path, report=problems.append) if path.is_dir() else ())
        ] or [path]
        yield from problems


def _open(path: Path | str) -> ImageFile | str:
    if isinstance(path, str):
        return path
    if path.is_dir():
        return f"{path}: no images in this folder."
    try:
        (file := identify(path)).load(thumbnail=True)
    except DataError as cause:
        return str(cause)
    return file


def export(
    run_id: str, out: str | Path, workspace: Workspace | None = None, *, replace: bool = False
) -> Path:
    """Write a result's model as a self-contained folder. `replace` lets it replace an unrelated model."""
    workspace = workspace or Workspace()
    check_destination(Path(out))
    if not replace:
        refuse_unrelated(Path(out), [], {"result": {"run_id": find_result(run_id, workspace)[1].run_id}})
    classifier = load_checkpoint(run_id, workspace, device="cpu")
    if not classifier.method.classifies_new_images:
        raise AweSpecError(
            f"{run_id} only labels the test images that it saw, so there is no model to export. "
            "Try frolic-plus."
        )
    with workspace.for_reading() as readable:
        save_model(classifier, Path(out), readable, replace=replace)
    return Path(out)
