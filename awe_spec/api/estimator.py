"""`fit` and `predict` as a scikit-learn estimator over images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from awe_spec.core.errors import DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.class_names import class_words
from awe_spec.data.dataset import ImageSet
from awe_spec.data.image_inputs import identify_all
from awe_spec.data.own import check_classes
from awe_spec.data.photos import by_class
from awe_spec.models.backbone_names import DEFAULT_BACKBONE
from awe_spec.photos.choosing import FitOptions
from awe_spec.photos.classifier import fit_photos
from awe_spec.serving.model_folder import load_model, save_model


class ClipClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """X is images, such as paths, and y their classes. Features are cached in the current workspace.

    Where y is numbers or codes, `class_names` may give the words for each, as a mapping or a CSV file.
    """

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        prompts: Sequence[str] = (),
        method: Any = None,
        minutes: float | None = None,
        device: str = "auto",
        class_names: Mapping[Any, str] | str | Path | None = None,
    ) -> None:
        self.backbone = backbone
        self.prompts = prompts
        self.method = method
        self.minutes = minutes
        self.device = device
        self.class_names = class_names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        images, targets = _images(X), column_or_1d(y, warn=True)
        check_consistent_length(images, targets)
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        check_classes(names := [str(name) for name in classes], "y")
        words = class_words(names, self.class_names)
        distinct = {
            (file.sha256, label): file
            for file, label in zip(identify_all(images), labels.tolist(), strict=True)
        }
        if len({sha for sha, _ in distinct}) < len(distinct):
            raise DataError("X has the same image under two classes. Remove one.")
        photos = by_class(ImageSet(list(distinct.values()), [label for _, label in distinct]), len(names))
        options = FitOptions(
            self.backbone, self.prompts, self.method, self.minutes, self.device, progress=False
        )
        with (workspace := Workspace()).in_use():
            outcome, _ = fit_photos(words, photos, options, workspace)
        self.classes_, self.classifier_, self.assessment_ = classes, outcome.classifier, outcome.assessment
        return self

    def predict_proba(self, X: Sequence[Any]) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.classifier_.probabilities(_images(X)).numpy()

    def predict(self, X: Sequence[Any]) -> NDArray[Any]:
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
        for row in (
            rows if isinstance(rows, list | tuple) or not hasattr(rows, "__array__") else np.asarray(rows)
        )
    ]
