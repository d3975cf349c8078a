"""A spec's results files, as a run sees them while other runs may replace them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from awe_spec.core.hashing import file_digest
from awe_spec.core.workspace import Workspace
from awe_spec.provenance.judging import lock_of
from awe_spec.results.lock import SUFFIX, Lock
from awe_spec.results.rows import Row, read_rows
from awe_spec.spec.fields import Spec


class ResultsOnFile:
    """Parses each file again only if its content has changed, since thousands of results take a while."""

    def __init__(self, spec: Spec, workspace: Workspace) -> None:
        self._spec, self.workspace = spec, workspace
        self._parsed: dict[str, tuple[str, Any]] = {}

    def lock(self) -> Lock | None:
        """One that belongs to another spec of the same name is refused."""
        return self._read(SUFFIX, lambda _: lock_of(self._spec, self.workspace))

    def rows(self) -> list[Row]:
        return self._read(".csv", read_rows) or []

    def _read[T](self, suffix: str, parse: Callable[[Path], T]) -> T | None:
        if not (path := self.workspace.results / f"{self._spec.name}{suffix}").is_file():
            return None
        content = file_digest(path)
        if suffix not in self._parsed or self._parsed[suffix][0] != content:
            self._parsed[suffix] = content, parse(path)
        return self._parsed[suffix][1]
