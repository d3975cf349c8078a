"""A unit of work, named by the hash of everything that can change its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from awe_spec.core.hashing import digest
from awe_spec.core.tensor_files import Tensors
from awe_spec.data.dataset import ImageSet
from awe_spec.methods.given import Features, Monitor
from awe_spec.models.features import FeatureSource


@dataclass(frozen=True)
class Output:
    """What a task makes: values that fit in JSON, and perhaps tensors."""

    values: dict[str, Any]
    tensors: Tensors = field(default_factory=dict)
    tensors_of: str = ""
    """In place of `tensors`, the key of a stored task that has the same ones."""


class FeatureRequest(NamedTuple):
    """Frozen features that a task reads. The seed picks the random views."""

    images: ImageSet
    features: Features
    seed: int

    def embed_with(self, source: FeatureSource) -> None:
        images, features, seed = self
        views = features.random_views(seed)
        centred = len(images.first(features.centres_of_first)) if features.centre else 0
        source.embed_ahead(images.files[:centred], [None, *views], features.projected)
        source.embed_ahead(images.files[centred:], views, features.projected)


class Context(Protocol):
    """What a running task may ask for: other tasks' outputs, and a way to report progress."""

    def values(self, task: Task) -> dict[str, Any]: ...

    def tensors(self, task: Task) -> Tensors: ...

    def monitor(self, task: Task) -> Monitor: ...


class Task(ABC):
    """All that planning and running need to know of a piece of work. Tasks with equal keys run once."""

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a change to the code changes the output."""
    has_tensors: ClassVar[bool] = False
    """Whether its output includes tensors."""
    is_checkpoint: ClassVar[bool] = False
    """Whether those tensors are a trained model, which a spec may ask not to keep."""
    runs_anywhere: ClassVar[bool] = False
    """Whether it is cheap and widely needed, so that the first device to want it computes it."""

    title: str
    source: FeatureSource

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the output depends on besides other tasks, under names that a user can be shown."""

    @abstractmethod
    def run(self, context: Context) -> Output: ...

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.version, self.facts(), [task.key for task in self.inputs()]])[:32]

    def inputs(self) -> Sequence[Task]:
        """The tasks whose outputs it reads."""
        return ()

    def feature_requests(self) -> Sequence[FeatureRequest]:
        return ()

    def pixel_requests(self) -> Sequence[ImageSet]:
        """The images that it decodes itself, because cached features will not do."""
        return ()

    def guessed_facts(self) -> set[str]:
        """Those of its facts that are stand-ins, because the real input is not at hand."""
        return set()

    def check(self) -> None:  # noqa: B027
        """Raise an error now, before any long work, if the task could not run."""

    def gflop(self) -> float:
        """Its arithmetic, apart from making the frozen features that it requests."""
        return 0.0

    def output_bytes(self) -> int:
        return 0

    @property
    def partition(self) -> str | None:
        """Tasks with the same name here run on one device. With None, it follows its inputs."""
        return None

    @property
    def batch(self) -> str:
        """Tasks with the same name here are faster when passed to `run_batch` together."""
        return self.key

    @classmethod
    def run_batch(cls, tasks: Sequence[Self], context: Context) -> list[Output]:
        return [task.run(context) for task in tasks]


def in_order(roots: Iterable[Task]) -> list[Task]:
    """Each distinct task once, after its inputs."""
    ordered: dict[str, Task] = {}

    def visit(task: Task) -> None:
        if task.key not in ordered:
            for each in task.inputs():
                visit(each)
            ordered[task.key] = task

    for root in roots:
        visit(root)
    return list(ordered.values())


def arithmetic(tasks: Sequence[Task]) -> float:
    """Their GFLOP, with embedding their largest set of random views, which has the smaller ones in it."""
    views = (
        len(request.images) * request.features.views * task.source.backbone.cost.image_gflop
        for task in tasks
        for request in task.feature_requests()
    )
    return sum(task.gflop() for task in tasks) + max(views, default=0)
