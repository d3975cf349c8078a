"""Running tasks without a store."""

from collections.abc import Callable, Hashable
from typing import Any

from awe_spec.core.tensor_files import Tensors
from awe_spec.methods.given import Monitor
from awe_spec.tasks.task import Output, Task


class InMemory:
    """Runs each task when it is first asked for, and keeps nothing on disk."""

    def __init__(self, name_of: Callable[[Task], Hashable] = lambda task: task) -> None:
        """Tasks of one name run once. A method that is not registered has no key to be named by."""
        self._name_of = name_of
        self._outputs: dict[Hashable, Output] = {}

    def _output(self, task: Task) -> Output:
        if (name := self._name_of(task)) not in self._outputs:
            self._outputs[name] = task.run(self)
        return self._outputs[name]

    def values(self, task: Task) -> dict[str, Any]:
        return self._output(task).values

    def tensors(self, task: Task) -> Tensors:
        return {name: tensor.detach() for name, tensor in self._output(task).tensors.items()}

    def monitor(self, task: Task) -> Monitor:
        return self

    def progress(self, fraction: float) -> None:
        """Nobody watches."""

    def snapshot_due(self) -> bool:
        return False

    def save_snapshot(self, tensors: Tensors) -> None:
        """None is ever due."""

    def load_snapshot(self) -> None:
        return None
