"""Showing results in MLflow: an experiment per spec, a run per result, and means one level up."""

import time
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from awe_spec.core.errors import AweSpecError, root_cause
from awe_spec.core.files import link
from awe_spec.core.hashing import digest, file_stamp
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.results.lock import Lock, Result
from awe_spec.results.metrics import METRICS
from awe_spec.results.timings import Timing, read_timings
from awe_spec.runtime.store import Store
from awe_spec.tracking import mlflow_descriptions as descriptions
from awe_spec.tracking.mlflow_experiment import DESCRIPTION, LOCAL_SCHEME, Experiment, Point
from awe_spec.tracking.mlflow_store import experiment_name, external_uri, writing

_LAYOUT = 2
"""Raise it when a mean's run gains something, so that existing databases gain it too."""
_ROW_PARAMS = {
    "backbone",
    "dataset",
    "eval_set",
    "method",
    "shots",
    "labels_used",
    "transductive",
    "eval_images",
    "capped",
    "shortfall",
}


def is_logged(lock: Lock, workspace: Workspace, store: Store) -> bool:
    """Whether the local database has all this and is untouched since. It spares importing MLflow."""
    if external_uri() or not (workspace.mlflow_database.is_file() and workspace.mlflow_artifacts.is_dir()):
        return False
    return read_note(_receipt_file(lock, workspace)) == _receipt(lock, workspace, store)


def _receipt_file(lock: Lock, workspace: Workspace) -> Path:
    return workspace.cache / "logged" / f"{digest(lock.name)[:32]}.json"


def _receipt(lock: Lock, workspace: Workspace, store: Store) -> dict[str, Any]:
    files = filter(None, map(store.tensor_file, sorted({result.checkpoint for result in lock.results})))
    stamps = [file_stamp(file) for file in (workspace.mlflow_database, *files)]
    results = sorted((result.run_id, result.stale) for result in lock.results)
    return {"state": digest([_LAYOUT, experiment_name(lock.name), results, stamps])}


def _scalars(result: Result) -> dict[str, float]:
    return ({} if result.alpha is None else {"alpha": result.alpha}) | result.measured()


class MlflowView:
    """Logs a spec's results: a run for each, under a parent for each mean over seeds."""

    def __init__(self, name: str, workspace: Workspace, store: Store) -> None:
        self._workspace, self._store = workspace, store
        with writing(workspace):
            self._experiment = Experiment(name, workspace)
            self._experiment.describe(descriptions.experiment_tags(self._experiment.id))

    def log(self, result: Result, lock: Lock, timing: Timing | None) -> None:
        """`timing` is what making its model took, if that is known."""
        experiment, group = self._experiment, self._group_id(result, lock)
        if experiment.has(result.run_id) and experiment.has(group):
            return
        # The table cuts long names short, so what tells neighbouring rows apart comes first.
        title, params = f"k={result.shots} {result.method} {result.eval_set}", self._params(result, lock)
        with writing(self._workspace):
            if experiment.start(group, title, {"level": "mean", "current": "true"}, params):
                experiment.finish(group, seconds=0)
            tags = {
                "level": "seed",
                "current": "true",
                "run_id": result.run_id,
                "checkpoint": result.checkpoint,
                "mlflow.parentRunId": experiment.runs[group].id,
                DESCRIPTION: descriptions.run_description(result, self._checkpoint_state(result, lock)),
            }
            params |= {
                "seed": result.seed,
                "alpha_source": result.alpha_source or None,
                "started_from": result.started_from.get("dataset"),
            }
            name = f"seed {result.seed} {title}"
            if experiment.start(result.run_id, name, tags, params, self._points(result, lock)):
                self._attach_checkpoint(result, lock)
                experiment.finish(result.run_id, seconds=timing.seconds if timing else 0)

    def complete(self, lock: Lock) -> None:
        """Bring the means up to date, and mark the runs that are stale or have left the results file."""
        experiment, timings = self._experiment, read_timings(lock.name, self._workspace)
        groups: dict[str, list[Result]] = defaultdict(list)
        for result in lock.results:
            self.log(result, lock, timings.get(result.run_id))
            if not result.stale:
                groups[self._group_id(result, lock)].append(result)
        with writing(self._workspace):
            experiment.refresh()
            for key, group in groups.items():
                self._log_means(key, group, lock, timings)
            current = {*groups, *(result.run_id for result in lock.current)}
            for key, run in experiment.runs.items():
                experiment.tag(key, "current", str(key in current).lower())
                if run.status == "RUNNING":
                    experiment.finish(key, "KILLED")
            if not external_uri():
                for result in lock.results:  # its checkpoint may have been recomputed or pulled
                    self._attach_checkpoint(result, lock)
                    self._update_description(result, lock)
                self._workspace.mlflow_artifacts.mkdir(exist_ok=True)
                write_note(_receipt_file(lock, self._workspace), _receipt(lock, self._workspace, self._store))

    def _group_id(self, result: Result, lock: Lock) -> str:
        """Shared by the seeds of one cell, and by nothing that was computed otherwise."""
        shared = [result.inputs.get(name) for name in ("weights", "prompts", "test set", "code")]
        return digest([self._params(result, lock), shared])[:20]

    def _log_means(self, key: str, group: list[Result], lock: Lock, timings: Mapping[str, Timing]) -> None:
        experiment, first = self._experiment, group[0]
        members = digest([_LAYOUT, sorted(result.run_id for result in group)])[:16]
        if experiment.runs[key].tags.get("members") == members:
            return
        # A mean has the same name as its seeds' metric, so that one column shows both.
        by_seed = list(map(_scalars, group))
        shared = [name for name in ("alpha", *METRICS) if all(name in each for each in by_seed)]
        means = {name: fmean(each[name] for each in by_seed) for name in shared}
        means |= {f"{name}_mean": means[name] for name in ("accuracy", "alpha") if name in means}
        means |= {"accuracy_std": stdev(each.accuracy for each in group)} if len(group) > 1 else {}
        points = [(name, value, 0) for name, value in (means | {"seeds": len(group)}).items()]
        # With shots as the step, grouping by method draws accuracy against shots.
        points.append(("across_shots/accuracy", means["accuracy"], first.shots))
        experiment.write(key, {}, points, time.time_ns() // 10**6)
        experiment.name_dataset(key, first.eval_set, lock.datasets[first.eval_set].manifest[:8])
        if seconds := [timings[each.run_id].seconds for each in group if each.run_id in timings]:
            experiment.finish(key, seconds=fmean(seconds))
        experiment.tag(key, "members", members)

    def _params(self, result: Result, lock: Lock) -> dict[str, Any]:
        settings = lock.settings_of(result)
        own = {key: value for key, value in settings.items() if key not in ("name", "shots", "method")}
        return (
            own
            | result.model_dump(include=_ROW_PARAMS)
            | {
                "algorithm": settings["method"],
                "precision": lock.basis_of(result).backbones[result.backbone]["precision"],
            }
        )

    def _points(self, result: Result, lock: Lock) -> list[Point]:
        points = [(name, value, 0) for name, value in _scalars(result).items()]
        for role, key in result.curves.items():
            curve = lock.curves[key]
            steps = [round(100 * alpha) for alpha in curve["alphas"]]  # a step must be an integer
            for measure in curve.keys() - {"alphas"}:
                # Tables show a curve's last point, so its name must not pass for the result.
                name = f"curve/alpha_0_to_1_{role}_{measure}"
                points += [(name, value, step) for step, value in zip(steps, curve[measure], strict=True)]
        training = self._store.record(result.checkpoint)
        return points + [
            ("train_loss", loss, step) for step, loss in (training.values["losses"] if training else ())
        ]

    def _checkpoint_state(self, result: Result, lock: Lock) -> str:
        if not lock.spec["protocol"]["keep_checkpoints"]:
            return descriptions.CHECKPOINT_NOT_KEPT
        stored = self._store.tensor_file(result.checkpoint)
        return descriptions.CHECKPOINT_KEPT if stored else descriptions.CHECKPOINT_ABSENT

    def _update_description(self, result: Result, lock: Lock) -> None:
        """One that a user wrote stays, and so does that of a run which still has its artifact."""
        text = partial(descriptions.run_description, result)
        written = self._experiment.runs[result.run_id].tags.get(DESCRIPTION)
        if written in (None, text(descriptions.CHECKPOINT_NOT_KEPT), text(descriptions.CHECKPOINT_ABSENT)):
            self._experiment.tag(result.run_id, DESCRIPTION, text(self._checkpoint_state(result, lock)))

    def _attach_checkpoint(self, result: Result, lock: Lock) -> None:
        """Locally a hard link, which takes no space. A server gets each training once."""
        source, run = self._store.tensor_file(result.checkpoint), self._experiment.runs[result.run_id]
        if source is None or not lock.spec["protocol"]["keep_checkpoints"]:
            return
        if not external_uri() and run.artifact_uri.startswith(LOCAL_SCHEME):
            link(
                source,
                self._workspace.mlflow_artifacts
                / run.artifact_uri.removeprefix(LOCAL_SCHEME)
                / "checkpoint.safetensors",
            )
            return
        twins = (
            each.tags
            for each in self._experiment.runs.values()
            if each.tags.get("checkpoint") == result.checkpoint
        )
        if not (uri := next(filter(None, (tags.get("checkpoint_uri") for tags in twins)), None)):
            try:
                self._experiment.client.log_artifact(run.id, str(source))
            except Exception as cause:  # each kind of artifact store raises its own library's errors
                raise AweSpecError(
                    f"Cannot store a checkpoint with MLflow ({root_cause(cause)}). Check the experiment's "
                    "artifact location, "
                    "or set protocol.keep_checkpoints to false."
                ) from None
            uri = f"runs:/{run.id}/{source.name}"
        self._experiment.tag(result.run_id, "checkpoint_uri", uri)
