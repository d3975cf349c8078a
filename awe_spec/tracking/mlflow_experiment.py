"""An MLflow experiment whose runs are found again by a content id.

A run is finished last, and a point logged again at the same moment is ignored. So logging can be
repeated, or cut short and taken up again. Call these methods while `writing`.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.tracking.mlflow_store import external_uri, open_client

if TYPE_CHECKING:
    from mlflow.entities import Run

Point = tuple[str, float, int]
"""A metric's name, value and step."""

LOCAL_SCHEME = "mlflow-artifacts:/"  # unlike a path, this survives moving the workspace
_ID = "awe_id"
_MAX_NAME, _MAX_PARAM = 250, 6000


class Experiment:
    """One spec's runs in MLflow."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        self.client = open_client(workspace)
        found = self.client.get_experiment_by_name(name)
        if found is None:
            location = None if external_uri() else LOCAL_SCHEME + digest(name)[:12]
            # This kind opens on the table of runs, not on traces.
            self._id = self.client.create_experiment(
                name, location, {"mlflow.experimentKind": "custom_model_development"}
            )
        else:
            self._id = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self._id)
        self.runs: dict[str, Run] = {}
        self.refresh()

    def refresh(self, key: str | None = None) -> None:
        """Catch up with what other processes have logged, for one run or for all."""
        token = None
        while True:
            page = self.client.search_runs(
                [self._id], f"tags.{_ID} = '{key}'" if key else "", max_results=5000, page_token=token
            )
            self.runs |= {run.data.tags[_ID]: run for run in page if _ID in run.data.tags}
            if not (token := page.token):
                return

    def has(self, key: str) -> bool:
        return key in self.runs and self.runs[key].info.status == "FINISHED"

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
            self.runs[key] = self.client.create_run(
                self._id, run_name=name[:_MAX_NAME], tags=tags | {_ID: key}
            )
        self.write(key, params, points, self.runs[key].info.start_time)
        return True

    def write(self, key: str, params: Mapping[str, Any], points: Iterable[Point], moment: int) -> None:
        from mlflow.entities import Metric, Param

        texts = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in params.items()
            if value is not None
        }
        self.client.log_batch(
            self.runs[key].info.run_id,
            [
                Metric(re.sub(r"[^\w./ -]", "_", name)[:_MAX_NAME], value, moment, step)
                for name, value, step in points
            ],
            [Param(name, text[:_MAX_PARAM]) for name, text in texts.items()],
        )

    def tag(self, key: str, name: str, value: str) -> None:
        if (run := self.runs[key]).data.tags.get(name) != value:
            self.client.set_tag(run.info.run_id, name, value)
            run.data.tags[name] = value

    def finish(self, key: str, status: str = "FINISHED") -> None:
        self.client.set_terminated(self.runs[key].info.run_id, status)
        self.runs[key] = self.client.get_run(self.runs[key].info.run_id)
