"""What MLflow calls to load a model folder."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from awe_spec.core.errors import DataError
from awe_spec.methods.predictor import Predictor
from awe_spec.serving.model_folder import load_model


class _Model:
    def __init__(self, classifier: Predictor) -> None:
        self._classifier = classifier

    def predict(self, model_input: Any, params: Any = None) -> pandas.DataFrame:
        """Takes images as bytes or base64. Not as paths, which would let a client read the server's files."""
        images = model_input["image"] if isinstance(model_input, pandas.DataFrame | dict) else model_input
        best = self._classifier.probabilities(map(_content, np.asarray(images, dtype=object).ravel())).max(-1)
        return pandas.DataFrame(
            {
                "label": [self._classifier.classes[label] for label in best.indices.tolist()],
                "confidence": best.values.tolist(),
            }
        )


def _content(image: bytes | str) -> bytes:
    try:
        return image if isinstance(image, bytes) else base64.b64decode(image)
    except ValueError:
        raise DataError("Send each image as bytes or base64. Paths are not read.") from None


def _load_pyfunc(card: str) -> _Model:
    return _Model(load_model(Path(card).parent))
