"""Classifying a stream of images, in which a bad one fails only its own row."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from awe_spec.core.errors import DataError
from awe_spec.data.images import ImageFile
from awe_spec.methods.predictor import Predictor
from awe_spec.models.threads import map_on_cores

_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Prediction:
    """What a model says of one file."""

    path: str
    guesses: list[tuple[str, float]]
    """Labels with their confidence, the likeliest first. Empty if there is an `error`."""
    error: str | None = None
    unfamiliar: bool = False
    """Whether it is far from all the photos that the model was fitted on, so that no label may be right."""


def classify_rows[T](
    classifier: Predictor,
    images: Iterable[tuple[str, T]],
    open_image: Callable[[T, str], ImageFile],
    top_k: int = 1,
) -> Iterator[Prediction]:
    """`images` are names, each with what `open_image` turns into an image or refuses with a DataError."""

    def opened(row: tuple[str, T]) -> ImageFile | DataError:
        try:
            (file := open_image(row[1], row[0])).load(thumbnail=True)
        except DataError as cause:
            return cause
        return file

    for part in itertools.batched(images, _IMAGES_AT_ONCE):
        files = list(map_on_cores(opened, part))
        probabilities, unfamiliar = classifier.classify(
            [each for each in files if isinstance(each, ImageFile)]
        )
        best = probabilities.topk(min(top_k, len(classifier.classes)))
        answers = zip(best.indices.tolist(), best.values.tolist(), unfamiliar.tolist(), strict=True)
        for (name, _), file in zip(part, files, strict=True):
            if isinstance(file, DataError):
                yield Prediction(name, [], str(file))
            else:
                labels, confidences, is_unfamiliar = next(answers)
                guesses = [
                    (classifier.classes[label], each) for label, each in zip(labels, confidences, strict=True)
                ]
                yield Prediction(name, guesses, unfamiliar=is_unfamiliar)
