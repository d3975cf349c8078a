"""A unit of work, named by the hash of everything that can change its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

from awe_spec.core.hashing import digest
from awe_spec.core.tensor_files import Tensors
from awe_spec.data.dataset import ImageSet
from awe_spec.execution.store import Output
from awe_spec.methods.given import Monitor
from awe_spec.models.features import FeatureSource


class Context(Protocol):
    """What the executor offers a running task."""

    def values(self, task: Task) -> dict[str, Any]: ...

    def tensors(self, task: Task) -> Tensors: ...

    def monitor(self, task: Task) -> Monitor: ...


class Task(ABC):
    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a change to the code changes the output."""

    title: str
    source: FeatureSource

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the output depends on besides other tasks, under names that `verify` can show."""

    @abstractmethod
    def run(self, context: Context) -> Output: ...

    def inputs(self) -> Sequence[Task]:
        return ()

    def gflop(self) -> float:
        return 0.0

    def output_bytes(self) -> int:
        return 0

    def embeds(self) -> Sequence[tuple[ImageSet, int]]:
        """Images whose frozen features it reads, each with a number of random views or 0."""
        return ()

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.version, self.facts(), [task.key for task in self.inputs()]])[:32]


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
