"""What is left of a graph, given what the store and the feature cache already hold."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from awe_spec.data.dataset import AbsentImages, ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.execution.fitting import Fit
from awe_spec.execution.planner import Graph
from awe_spec.execution.store import Store
from awe_spec.execution.task import Task
from awe_spec.models.cost import Cost
from awe_spec.models.features import FeatureSource

_RECORD_BYTES = 8192


class Backlog:
    def __init__(self, graph: Graph, store: Store) -> None:
        self._graph, self.spec = graph, graph.spec
        self.tasks = _missing_tasks(graph, store)
        self.new_images: list[ImageFile] = []
        """Images that the frozen tower has not yet seen."""
        self.embeddings: dict[FeatureSource, int] = defaultdict(int)
        for source in graph.sources.values():
            self._count_embeddings(source)

    def _count_embeddings(self, source: FeatureSource) -> None:
        sets: dict[str, ImageSet] = {}
        views: dict[tuple[int, str], dict[int, dict[str, ImageSet]]] = defaultdict(lambda: defaultdict(dict))
        for task in self.tasks:
            for images, count in task.embeds() if task.source is source else ():
                if count and isinstance(task, Fit):
                    views[task.seed, task.work.view_kind][count][images.key] = images
                else:
                    sets[images.key] = images
        files = {file.sha256: file for images in sets.values() for file in images.files}
        fresh = [files[sha] for sha in source.cache().missing(list(files))]
        self.new_images += fresh
        self.embeddings[source] += len(fresh) + _absent(sets.values())
        self.embeddings[source] += sum(map(_distinct_views, views.values()))

    def gflop(self, source: FeatureSource | None = None) -> float:
        sources = [source] if source else list(self._graph.sources.values())
        return sum(task.gflop() for task in self.tasks if task.source in sources) + sum(
            self.embeddings[each] * _cost(each).image_gflop for each in sources
        )

    def disk_bytes(self) -> int:
        sizes = sorted(task.output_bytes() for task in self.tasks)
        kept = sum(sizes) if self.spec.protocol.keep_checkpoints else self._peak_bytes()
        features = sum(
            count * (4 * _cost(source).feature_width + 32) for source, count in self.embeddings.items()
        )
        # A snapshot is the weights and two moments in fp32, and stays until the next one is whole.
        return kept + 12 * sum(sizes[-1:]) + features + _RECORD_BYTES * len(sizes)

    def _peak_bytes(self) -> int:
        """When each output is dropped after its last reader."""
        readers = Counter(each.key for task in self.tasks for each in task.inputs())
        held: dict[str, int] = {}
        now = peak = 0
        for task in self.tasks:
            held[task.key] = task.output_bytes()
            peak = max(peak, now := now + held[task.key])
            for each in task.inputs():
                readers[each.key] -= 1
                now -= 0 if readers[each.key] else held.get(each.key, 0)
        return peak


def _absent(sets: Iterable[ImageSet]) -> int:
    largest: dict[str, int] = defaultdict(int)
    for images in sets:
        if isinstance(images, AbsentImages):
            largest[images.pool] = max(largest[images.pool], len(images))
    return sum(largest.values())


def _distinct_views(sets_by_count: dict[int, dict[str, ImageSet]]) -> int:
    """Of one seed and kind. Sets overlap, and an image's fewer views are the first of its more."""
    counts, total = sorted(sets_by_count, reverse=True), 0
    sets: list[ImageSet] = []
    files: set[ImageFile] = set()
    for count, fewer in itertools.pairwise([*counts, 0]):
        sets += sets_by_count[count].values()
        files.update(*(images.files for images in sets_by_count[count].values()))
        total += (count - fewer) * (len(files) + _absent(sets))
    return total


def _cost(source: FeatureSource) -> Cost:
    return Cost.of(source.backbone.weights.config)


def _missing_tasks(graph: Graph, store: Store) -> list[Task]:
    missing: list[Task] = []
    read: set[str] = set()
    for task in reversed(graph.tasks):
        needs_tensors = task.key in read or (graph.spec.protocol.keep_checkpoints and isinstance(task, Fit))
        if not (store.is_whole(task.key) if needs_tensors else store.record(task.key)):
            missing.append(task)
            read.update(each.key for each in task.inputs())
    return missing[::-1]
