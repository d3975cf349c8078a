"""Cross-validation within a draw of k shots."""

from collections import Counter

from awe_spec.data.dataset import AbsentImages, ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.data.splits import Splits

MAX_FOLDS = 4


class ShotFold(Splits):
    """The dataset with some of each class's k shots held out. Those that stay are all the shots it has."""

    def __init__(self, whole: Splits, k: int, number: int) -> None:
        super().__init__({})
        self._whole, self._k, self._held_ranks = whole, k, range(number, k, MAX_FOLDS)
        self.name, self.classes, self.depth = whole.name, whole.classes, k - len(self._held_ranks)
        self.val, self.test, self.support = whole.val, whole.test, whole.support
        self.has_class_names = whole.has_class_names

    def held_out(self, seed: int) -> ImageSet:
        return self._divided(seed)[1]

    def _between(self, seed: int, k: int, start: int, stop: int) -> ImageSet:
        if isinstance(kept := self._divided(seed)[0], AbsentImages):
            return AbsentImages(kept.pool, (stop - start) * len(self.classes), self._held_ranks.start + start)
        groups: list[list[ImageFile]] = [[] for _ in self.classes]
        for file, label in zip(kept.files, kept.labels, strict=True):
            groups[label].append(file)
        return Splits({(seed, k): groups})._between(seed, k, start, stop)

    def _divided(self, seed: int) -> tuple[ImageSet, ImageSet]:
        shots = self._whole.shots(seed, self._k)
        if isinstance(shots, AbsentImages):
            count = len(self._held_ranks) * len(self.classes)
            return shots, AbsentImages(shots.pool, count, self._held_ranks.start)
        sizes, seen = Counter(shots.labels), Counter[int]()
        parts: tuple[list[int], list[int]] = [], []
        for place, label in enumerate(shots.labels):
            # A class's only image stays, or the fit would lack the class.
            parts[seen[label] in self._held_ranks and sizes[label] > 1].append(place)
            seen[label] += 1
        return shots.at(parts[0]), shots.at(parts[1])


def shot_folds(dataset: Splits, k: int) -> list[ShotFold]:
    """Each of the k shots is held out in one of these."""
    return [ShotFold(dataset, k, number) for number in range(min(k, MAX_FOLDS))]
