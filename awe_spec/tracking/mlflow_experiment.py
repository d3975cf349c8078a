"""An MLflow experiment whose runs are found again by a content id.

A run is finished last, and a point logged again at the same moment is ignored. So logging can be
repeated, or cut short and taken up again. Call these methods while `writing`.
"""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.tracking.mlflow_store import experiment_name, external_uri, open_client

if TYPE_CHECKING:
    from mlflow.entities import Run

Point = tuple[str, float, int]
"""A metric's name, value and step."""

LOCAL_SCHEME = "mlflow-artifacts:/"  # unlike a path, this survives moving the workspace
DESCRIPTION = "mlflow.note.content"
"""The tag that MLflow shows, as Markdown, at the top of an experiment or a run."""
_ID = "awe_id"
_MAX_NAME, _MAX_PARAM = 250, 6000


@dataclass
class LoggedRun:
    """What MLflow holds of a run. It is kept here because reading a run back costs as much as writing it."""

    id: str
    status: str
    start_time: int
    artifact_uri: str
    tags: dict[str, str]

    @classmethod
    def of(cls, run: Run) -> Self:
        info = run.info
        return cls(info.run_id, info.status, info.start_time, info.artifact_uri, dict(run.data.tags))


class Experiment:
    """One spec's runs in MLflow."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        self.client = open_client(workspace)
        found = self.client.get_experiment_by_name(experiment_name(name))
        self._tags: dict[str, str] = found.tags if found else {}
        if found is None:
            location = None if external_uri() else LOCAL_SCHEME + digest(name)[:12]
            # This kind opens on the table of runs, not on traces.
            self.id: str = self.client.create_experiment(
                experiment_name(name), location, {"mlflow.experimentKind": "custom_model_development"}
            )
        else:
            self.id = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.id)
        self.runs: dict[str, LoggedRun] = {}
        self._writer_file = workspace.cache / "locks" / f"mlflow-{digest(name)[:12]}.writer"
        self._writer, self._up_to_date = uuid.uuid4().hex.encode(), False
        self.refresh()

    def describe(self, tags: Mapping[str, str]) -> None:
        """Set those of these tags that the experiment lacks, so that a user's own description stays."""
        for name in sorted(tags.keys() - self._tags.keys()):
            self.client.set_experiment_tag(self.id, name, tags[name])

    def refresh(self, key: str | None = None) -> None:
        """Catch up with what other processes have logged, for one run or for all. Do so before writing."""
        self._take_turn()
        if self._up_to_date:
            return
        token = None
        while True:
            page = self.client.search_runs(
                [self.id], f"tags.{_ID} = '{key}'" if key else "", max_results=5000, page_token=token
            )
            self.runs |= {run.data.tags[_ID]: LoggedRun.of(run) for run in page if _ID in run.data.tags}
            if not (token := page.token):
                break
        # A server also has writers in other workspaces, which leave no mark in this one.
        self._up_to_date = key is None and not external_uri()

    def _take_turn(self) -> None:
        """Each writer leaves its name in a file. While that name is ours, nobody else has logged anything."""
        if not (self._writer_file.is_file() and self._writer_file.read_bytes() == self._writer):
            self._up_to_date = False
            self._writer_file.write_bytes(self._writer)

    def has(self, key: str) -> bool:
        return key in self.runs and self.runs[key].status == "FINISHED"

    def start(
        self,
        key: str,
        name: str,
        tags: dict[str, str],
        params: Mapping[str, Any],
        points: Iterable[Point] = (),
    ) -> bool:
        """Log a run, unless it is already finished. If this returns True, call `finish`."""
        if not self.has(key):
            self.refresh(key)
        if self.has(key):
            return False
        if key not in self.runs:
            self._up_to_date, was_up_to_date = False, self._up_to_date  # an interrupt may hide a new run
            run = self.client.create_run(self.id, run_name=name[:_MAX_NAME], tags=tags | {_ID: key})
            self.runs[key], self._up_to_date = LoggedRun.of(run), was_up_to_date
        self.write(key, params, points, self.runs[key].start_time)
        return True

    def write(self, key: str, params: Mapping[str, Any], points: Iterable[Point], moment: int) -> None:
        from mlflow.entities import Metric, Param

        texts = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in params.items()
            if value is not None
        }
        self.client.log_batch(
            self.runs[key].id,
            [
                Metric(re.sub(r"[^\w./ -]", "_", name)[:_MAX_NAME], value, moment, step)
                for name, value, step in points
            ],
            [Param(name, text[:_MAX_PARAM]) for name, text in texts.items()],
        )

    def name_dataset(self, key: str, name: str, content_digest: str) -> None:
        """Fill in the run's Dataset column."""
        from mlflow.entities import Dataset, DatasetInput

        dataset = Dataset(name[:_MAX_NAME], content_digest, "code", json.dumps({"tags": {}}))
        self.client.log_inputs(self.runs[key].id, [DatasetInput(dataset)])

    def tag(self, key: str, name: str, value: str) -> None:
        if (run := self.runs[key]).tags.get(name) != value:
            self.client.set_tag(run.id, name, value)
            run.tags[name] = value

    def finish(self, key: str, status: str = "FINISHED", seconds: float | None = None) -> None:
        """MLflow shows `seconds` as the run's Duration. By default that is the time since `start`."""
        run = self.runs[key]
        end_time = None if seconds is None else run.start_time + round(1000 * seconds)
        self.client.set_terminated(run.id, status, end_time)
        run.status = status
