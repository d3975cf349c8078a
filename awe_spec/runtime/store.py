"""Finished tasks on disk, by key: a JSON record and, for some, a file of tensors."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from awe_spec.core.files import link
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.tensor_files import DamagedFileError, Tensors, load_tensors, save_tensors
from awe_spec.core.workspace import Workspace
from awe_spec.tasks.task import Output, Task


@dataclass(frozen=True)
class Record:
    """What is stored of a finished task besides its tensors."""

    values: dict[str, Any]
    tensor_bytes: int
    environment: dict[str, str]
    outcome: str
    """A digest of the output."""
    inputs: dict[str, str]
    """The outcomes that it was computed from, by key."""
    usage: dict[str, float] = field(default_factory=dict)
    """The `seconds` and `peak_bytes` that it took."""


class Store:
    """The outputs of finished tasks. Anything damaged counts as absent.

    Bundles pulled through DVC are read as well.
    """

    def __init__(self, workspace: Workspace, bundles: bool = True) -> None:
        self.folder = workspace.tasks
        self._folders = [self.folder, *(sorted(workspace.bundles.glob("*/")) if bundles else ())]
        self._snapshots = workspace.cache / "snapshots"
        self._records: dict[str, tuple[Record, Path]] = {}
        self._damaged: set[Path] = set()

    def refresh(self) -> None:
        """Notice what other processes have stored."""
        self._records.clear()
        with suppress(FileNotFoundError):
            os.scandir(self.folder).close()  # NFS remembers a file as absent until its folder is opened

    def record(self, key: str) -> Record | None:
        """None also if an input has since been recomputed to other bits, as on other hardware."""
        record = self._read(key)
        for input_key, outcome in record.inputs.items() if record else ():
            if (current := self._read(input_key)) and current.outcome != outcome:
                del self._records[key]  # another process may replace it
                return None
        return record

    def _read(self, key: str) -> Record | None:
        for folder in () if key in self._records else self._folders:
            # A large plan asks for thousands of absent records, and this test is the cheap one.
            if os.path.exists(f"{folder}/{key}.json") and (note := read_note(folder / f"{key}.json")):
                with suppress(TypeError):  # another release's record
                    self._records[key] = Record(**note), folder / f"{key}.json"
                    break
        return self._records[key][0] if key in self._records else None

    def values(self, key: str) -> dict[str, Any]:
        record = self.record(key)
        assert record is not None, "read before it was computed"
        return record.values

    def tensor_file(self, key: str) -> Path | None:
        record = self.record(key)
        for path in (folder / f"{key}.safetensors" for folder in self._folders):
            if (
                record
                and path not in self._damaged
                and path.is_file()
                and path.stat().st_size == record.tensor_bytes
            ):
                return path
        return None

    def tensors(self, key: str) -> Tensors | None:
        while path := self.tensor_file(key):
            try:
                return load_tensors(path)
            except DamagedFileError:
                self._damaged.add(path)
        return None

    def has(self, task: Task, tensors: bool = True) -> bool:
        """Whether the task is done, and with `tensors` whether any that it made are still there."""
        record = self.record(task.key)
        # A method may have no tensors to store. Predictions are absent from older releases' records.
        expected = tensors and task.has_tensors and record and (record.tensor_bytes or not task.is_checkpoint)
        return self.tensor_file(task.key) is not None if expected else record is not None

    def files(self, key: str) -> list[Path]:
        tensors = self.tensor_file(key)
        return [self._records[key][1], *([tensors] if tensors else [])] if self.record(key) else []

    def put(
        self,
        key: str,
        output: Output,
        inputs: Sequence[str],
        environment: dict[str, str],
        usage: dict[str, float],
    ) -> None:
        path = self.folder / f"{key}.safetensors"
        if output.tensors_of and (same := self.tensor_file(output.tensors_of)):
            link(same, path)
        outcome = digest([output.values, save_tensors(path, output.tensors) if output.tensors else None])[:16]
        size = path.stat().st_size if output.tensors or output.tensors_of else 0
        sources = {each: record.outcome for each in inputs if (record := self._read(each))}
        self._damaged.discard(path)
        self._records.pop(key, None)
        document = vars(Record(output.values, size, environment, outcome, sources, usage))
        # The record goes last: it is what makes the task count as done.
        # Waiting for the disk would outlast a cheap task. What a power cut damages fails its checksum.
        write_note(path.with_suffix(".json"), document, sync=False)
        self.snapshot_file(key).unlink(missing_ok=True)

    def bundle(self, tasks: Sequence[Task], folder: Path, checkpoints: bool, prune: bool) -> None:
        """Link these tasks' files into a folder, and with `prune` remove its others."""
        files = {
            file.name: file
            for task in tasks
            for file in self.files(task.key)
            if checkpoints or not task.is_checkpoint or file.suffix == ".json"
        }
        for name, file in files.items():
            link(file, folder / name)
        for file in folder.glob("*") if prune else ():
            if file.name not in files:
                file.unlink()

    def drop_tensors(self, key: str) -> None:
        (self.folder / f"{key}.safetensors").unlink(missing_ok=True)

    def snapshot_file(self, key: str) -> Path:
        return self._snapshots / f"{key}.safetensors"
