"""What MLflow calls to load a model folder."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from awe_spec.core.errors import DataError
from awe_spec.data.image_inputs import identify
from awe_spec.data.images import ImageFile
from awe_spec.methods.predictor import Predictor
from awe_spec.serving.model_folder import load_model
from awe_spec.serving.rows import classify_rows


class _Model:
    def __init__(self, classifier: Predictor) -> None:
        self._classifier = classifier

    def predict(self, model_input: Any, params: Any = None) -> pandas.DataFrame:
        """Takes images as bytes or base64. Not as paths, which would let a client read the server's files."""
        if isinstance(model_input, pandas.DataFrame | dict):
            if "image" not in model_input:
                raise DataError("The request has no column 'image'. Put each image there, as base64.")
            model_input = model_input["image"]
        images = enumerate(np.asarray(model_input, dtype=object).ravel(), 1)
        rows = classify_rows(self._classifier, ((f"image {number}", each) for number, each in images), _open)
        return pandas.DataFrame(
            [
                (None, None, None, row.error) if row.error else (*row.guesses[0], row.unfamiliar, None)
                for row in rows
            ],
            columns=["label", "confidence", "unfamiliar", "error"],
            dtype=object,  # so that a gap is null in JSON, and not NaN
        )


def _open(image: Any, name: str) -> ImageFile:
    try:
        return identify(image if isinstance(image, bytes) else base64.b64decode(image), name)
    except ValueError, TypeError:
        raise DataError(f"{name}: is neither bytes nor base64. Paths are not read.") from None


def _load_pyfunc(card: str) -> _Model:
    return _Model(load_model(Path(card).parent))
