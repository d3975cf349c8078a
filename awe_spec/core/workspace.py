"""Where everything lives, relative to the folder that a study is run in."""

import copy
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from awe_spec.core.files import write_bytes

_NOTES = ("hashes", "backbones", "descriptions")


class Workspace:
    """A study's folder (by default the current one) and its data root.

    The data root is `data`, else the environment's AWE_SPEC_DATA, else the folder's `data/`.
    """

    def __init__(
        self, root: str | Path = ".", data: str | Path | None = None, cache: Path | None = None
    ) -> None:
        self.root = Path(root).resolve()
        self.data = Path(data or os.environ.get("AWE_SPEC_DATA") or self.root / "data").expanduser().resolve()
        self.cache = cache or self.root / ".awe-spec"
        self.tasks = self.cache / "tasks"
        self.features = self.cache / "features"
        self.splits = self.root / "registry" / "splits"
        self.results = self.root / "registry" / "results"
        self.reports = self.root / "registry" / "reports"
        self.bundles = self.root / "registry" / "bundles"
        self.mlflow_database = self.root / "mlflow.db"
        self.mlflow_artifacts = self.root / "mlartifacts"

    @contextmanager
    def for_reading(self) -> Iterator[Workspace]:
        """This workspace, for commands that only look. If it is read-only, their notes go elsewhere."""
        if os.access(next(each for each in (self.cache, *self.cache.parents) if each.exists()), os.W_OK):
            yield self
            return
        with tempfile.TemporaryDirectory() as scratch:
            readable = copy.copy(self)
            readable.cache = Path(scratch)
            for file in (file for name in _NOTES for file in self.cache.glob(f"{name}/*.json")):
                write_bytes(readable.cache / file.relative_to(self.cache), file.read_bytes())
            yield readable

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Tells `clean` that a run is under way."""
        with ExitStack() as marks:
            with self.mutex("clean"):
                marks.enter_context(self.marked(f"running-{uuid.uuid4().hex}"))
            yield

    @contextmanager
    def marked(self, name: str) -> Iterator[None]:
        """Holds a mutex that only this process will ever take, and removes its file."""
        mark = self.mutex(name)
        try:
            with mark:
                yield
        finally:
            Path(mark.lock_file).unlink(missing_ok=True)

    def mutex(self, name: str) -> FileLock:
        """Held by one process at a time, and freed by the system if that process dies."""
        folder = self.cache / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / f"{name}.lock")
