"""What is left of a plan, given what the store and the feature cache already hold."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from awe_spec.data.dataset import AbsentImages, ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import Augmentation, View
from awe_spec.planning.plan import Plan
from awe_spec.runtime.store import Store
from awe_spec.tasks.task import Task

_RECORD_BYTES = 8192

type _Crops = tuple[FeatureSource, Augmentation | None, int, bool]
"""A backbone, an augmentation and seed (or None for the centre crop), and whether features are projected."""


class PendingTasks:
    """The tasks of a plan that have still to run, and the images that they will embed."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan = plan
        self.tasks = _missing_tasks(plan, store)
        self.embeddings: Counter[FeatureSource] = Counter()
        """How many crops each image encoder has still to embed."""
        self.to_decode: set[ImageFile] = set()
        """The images that will be read."""
        self._feature_bytes = 0
        for images in {each.key: each for task in self.tasks for each in task.pixel_requests()}.values():
            self.to_decode.update(images.files)
        for crops, sets in _requested(self.tasks).items():
            self._count(crops, sets)

    def _count(self, crops: _Crops, sets_by_views: dict[int, dict[str, ImageSet]]) -> None:
        """Sets overlap, and an image's fewer views are the first of its more."""
        source, augmentation, seed, projected = crops
        sets: list[ImageSet] = []
        files: dict[str, ImageFile] = {}
        for views, fewer in itertools.pairwise([*sorted(sets_by_views, reverse=True), 0]):
            sets += sets_by_views[views].values()
            files |= {file.sha256: file for each in sets_by_views[views].values() for file in each.files}
            caches = [
                source.cache(augmentation and View(augmentation, seed, number), projected)
                for number in range(fewer, views)
            ]
            missing = [cache.missing(list(files)) for cache in caches if cache.folder.is_dir()]
            unstarted = len(caches) - len(missing)
            self.to_decode.update(
                files.values() if unstarted else (files[sha] for each in missing for sha in each)
            )
            count = sum(map(len, missing)) + unstarted * len(files) + len(caches) * _absent(sets)
            width = source.backbone.cost.feature_width * (
                1 if projected else 2
            )  # or so, before the projection
            self.embeddings[source] += count
            self._feature_bytes += count * (4 * width + 32)

    def gflop(self, source: FeatureSource | None = None) -> float:
        sources = [source] if source else self.plan.sources
        embedding = sum(
            self.embeddings[each] * each.backbone.cost.image_gflop
            for whole in sources
            for each in whole.parts
        )
        return embedding + sum(task.gflop() for task in self.tasks if task.source in sources)

    def disk_bytes(self) -> int:
        checkpoints = [task.output_bytes() for task in self.tasks if task.is_checkpoint]
        kept = sum(checkpoints) if self.plan.keep_checkpoints else self._most_checkpoint_bytes()
        others = sum(
            _RECORD_BYTES + (0 if task.is_checkpoint else task.output_bytes()) for task in self.tasks
        )
        # A snapshot is the weights and two moments in fp32, and stays until the next one is whole.
        return kept + 12 * max(checkpoints, default=0) + others + self._feature_bytes

    def readers(self) -> Counter[str]:
        """How many of the tasks read each key."""
        return Counter(each.key for task in self.tasks for each in task.inputs())

    def _most_checkpoint_bytes(self) -> int:
        """When each is dropped after its last reader."""
        readers, held, most = self.readers(), {}, 0
        for task in self.tasks:
            if task.is_checkpoint:
                held[task.key] = task.output_bytes()
                most = max(most, sum(held.values()))
            for each in task.inputs():
                readers[each.key] -= 1
                if not readers[each.key]:
                    held.pop(each.key, None)
        return most


def _missing_tasks(plan: Plan, store: Store) -> list[Task]:
    missing: list[Task] = []
    read: set[str] = set()
    for task in reversed(plan.tasks):
        # Without checkpoints, lost tensors could take a training to remake, so they wait until asked for.
        if not store.has(task, tensors=task.key in read or plan.keep_checkpoints):
            missing.append(task)
            read.update(each.key for each in task.inputs())
    return missing[::-1]


def _requested(tasks: Iterable[Task]) -> dict[_Crops, dict[int, dict[str, ImageSet]]]:
    """For each kind of crop, the sets that want so many views of it."""
    wanted: dict[_Crops, dict[int, dict[str, ImageSet]]] = defaultdict(lambda: defaultdict(dict))
    for task in tasks:
        for images, features, seed in task.feature_requests():
            for part in task.source.parts:
                if features.centre:
                    centres = images.first(features.centres_of_first)
                    wanted[part, None, 0, features.projected][1][centres.key] = centres
                if features.views:
                    crops = part, features.augmentation, seed, features.projected
                    wanted[crops][features.views][images.key] = images
    return wanted


def _absent(sets: Iterable[ImageSet]) -> int:
    largest: dict[str, int] = defaultdict(int)
    for images in sets:
        if isinstance(images, AbsentImages):
            largest[images.pool] = max(largest[images.pool], len(images))
    return sum(largest.values())
