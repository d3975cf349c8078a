"""A dataset cut down to some of its classes."""

from collections.abc import Sequence

from awe_spec.data.dataset import AbsentImages, ImageSet
from awe_spec.data.splits import Splits
from awe_spec.data.support import RetrievalPool


class ClassSubset(Splits):
    """The chosen classes, renumbered from 0. It has no image, name or label of any other class."""

    def __init__(self, name: str, whole: Splits, labels: Sequence[int]) -> None:
        super().__init__({})
        self._whole, self._labels = whole, {label: new for new, label in enumerate(labels)}
        self.name, self.synsets = name, []
        self.classes = [whole.classes[label] for label in labels]
        self.class_sizes = [whole.class_sizes[label] for label in labels]
        self.depth = min(whole.depth, max(self.class_sizes))
        self.digest, self.departures = whole.digest, whole.departures
        self.capped, self.val_capped = whole.capped, whole.val_capped
        self.val, self.test, self.support = map(self._cut, (whole.val, whole.test, whole.support))

    def _between(self, seed: int, k: int, start: int, stop: int) -> ImageSet:
        if (place := (seed, k, start, stop)) not in self._sets:
            self._sets[place] = self._cut(self._whole._between(*place))
        return self._sets[place]

    def _cut(self, images: ImageSet) -> ImageSet:
        if isinstance(images, RetrievalPool):  # it has no labels
            return images
        if isinstance(images, AbsentImages):
            count = len(images) * len(self._labels) // len(self._whole.classes)
            return AbsentImages(f"{images.pool} {self.name}", min(len(images), count or 1))
        kept = [place for place, label in enumerate(images.labels) if label in self._labels]
        return ImageSet([images.files[i] for i in kept], [self._labels[images.labels[i]] for i in kept])
