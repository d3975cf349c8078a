"""`fit` and `predict` as a scikit-learn estimator over image paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from awe_spec.core.errors import DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.dataset import ImageSet
from awe_spec.data.image_inputs import identify_all
from awe_spec.data.own import check_classes
from awe_spec.data.photos import by_class
from awe_spec.photos.classifier import DEFAULT_BACKBONE, FitOptions, fit_photos
from awe_spec.serving.model_folder import load_model, save_model


class ClipClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """X is images, such as paths, and y class names. Features are cached in the current workspace."""

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        prompts: Sequence[str] = (),
        method: Any = None,
        minutes: float | None = None,
        device: str = "auto",
    ) -> None:
        self.backbone, self.prompts, self.method, self.minutes, self.device = (
            backbone,
            prompts,
            method,
            minutes,
            device,
        )

    def fit(self, X: Sequence[str | Path], y: Sequence[Any]) -> Self:
        self.classes_, labels = np.unique(y, return_inverse=True)
        if not all(isinstance(name, str) for name in self.classes_.tolist()):
            raise DataError("y must be class names, not numbers, since prompts are made from them.")
        check_classes(names := [str(name) for name in self.classes_], "y")
        distinct = {
            (file.sha256, label): file
            for file, label in zip(identify_all(_images(X)), labels.tolist(), strict=True)
        }
        if len({sha for sha, _ in distinct}) < len(distinct):
            raise DataError("X has the same image under two classes. Remove one.")
        photos = by_class(ImageSet(list(distinct.values()), [label for _, label in distinct]), len(names))
        with (workspace := Workspace()).in_use():
            outcome, _ = fit_photos(
                names, photos, ImageSet([], []), FitOptions(**self.get_params(), progress=False), workspace
            )
        self.classifier_, self.assessment_ = outcome.classifier, outcome.assessment
        return self

    def predict_proba(self, X: Sequence[str | Path]) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.classifier_.probabilities(_images(X)).numpy()

    def predict(self, X: Sequence[str | Path]) -> NDArray[Any]:
        labels = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[labels])

    def save(self, folder: str | Path, *, replace: bool = False) -> None:
        """`replace` lets it replace a model that was made from other photos."""
        check_is_fitted(self)
        save_model(self.classifier_, Path(folder), replace=replace)

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Self:
        loaded = cls(device=device)
        loaded.classifier_ = load_model(folder, device)
        loaded.classes_ = np.array(loaded.classifier_.classes)
        return loaded


def _images(rows: Any) -> list[Any]:
    """scikit-learn's tools may hand over paths as a table of one column."""
    return [
        row[0] if isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1 else row
        for row in getattr(rows, "values", rows)
    ]
