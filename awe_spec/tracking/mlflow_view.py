"""Showing results in MLflow: an experiment per spec, a run per result, and means one level up."""

import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from awe_spec.core.errors import AweSpecError, root_cause
from awe_spec.core.files import link
from awe_spec.core.hashing import digest, file_stamp
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.results.lock import Lock, Result
from awe_spec.runtime.store import Store
from awe_spec.tracking.mlflow_experiment import LOCAL_SCHEME, Experiment, Point
from awe_spec.tracking.mlflow_store import external_uri, writing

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
    return {"state": digest([sorted((result.run_id, result.stale) for result in lock.results), stamps])}


class MlflowView:
    """Logs a spec's results: a run for each, under a parent for each mean over seeds."""

    def __init__(self, name: str, workspace: Workspace, store: Store) -> None:
        self._workspace, self._store = workspace, store
        with writing(workspace):
            self._experiment = Experiment(name, workspace)

    def log(self, result: Result, lock: Lock) -> None:
        experiment, group = self._experiment, self._group_id(result, lock)
        if experiment.has(result.run_id) and experiment.has(group):
            return
        title = f"k={result.shots} {result.method} {result.eval_set}"  # the table cuts long names short
        with writing(self._workspace):
            if experiment.start(
                group, title, {"level": "mean", "current": "true"}, self._params(result, lock)
            ):
                experiment.finish(group)
            tags = {
                "level": "seed",
                "current": "true",
                "run_id": result.run_id,
                "checkpoint": result.checkpoint,
            }
            tags["mlflow.parentRunId"] = experiment.runs[group].info.run_id
            params = self._params(result, lock) | {
                "seed": result.seed,
                "alpha_source": result.alpha_source or None,
            }
            if experiment.start(
                result.run_id, f"{title} seed {result.seed}", tags, params, self._points(result, lock)
            ):
                self._attach_checkpoint(result, lock)
                experiment.finish(result.run_id)

    def complete(self, lock: Lock) -> None:
        """Bring the means up to date, and mark the runs that are stale or have left the results file."""
        experiment = self._experiment
        groups: dict[str, list[Result]] = defaultdict(list)
        for result in lock.results:
            self.log(result, lock)
            if not result.stale:
                groups[self._group_id(result, lock)].append(result)
        with writing(self._workspace):
            experiment.refresh()
            for key, group in groups.items():
                self._log_means(key, group)
            current = {*groups, *(result.run_id for result in lock.current)}
            for key, run in experiment.runs.items():
                experiment.tag(key, "current", str(key in current).lower())
                if run.info.status == "RUNNING":
                    experiment.finish(key, "KILLED")
            for result in () if external_uri() else lock.results:  # it may have been recomputed or pulled
                self._attach_checkpoint(result, lock)
            if not external_uri():
                self._workspace.mlflow_artifacts.mkdir(exist_ok=True)
                write_note(_receipt_file(lock, self._workspace), _receipt(lock, self._workspace, self._store))

    def _group_id(self, result: Result, lock: Lock) -> str:
        """Shared by the seeds of one cell, and by nothing that was computed otherwise."""
        shared = [result.inputs.get(name) for name in ("weights", "prompts", "test set", "code")]
        return digest([self._params(result, lock), shared])[:20]

    def _log_means(self, key: str, group: list[Result]) -> None:
        members = digest(sorted(result.run_id for result in group))[:16]
        if self._experiment.runs[key].data.tags.get("members") == members:
            return
        accuracies = [result.accuracy for result in group]
        alphas = [result.alpha for result in group if result.alpha is not None]
        means = {"accuracy_mean": fmean(accuracies), "seeds": len(group)}
        means |= {"accuracy_std": stdev(accuracies)} if len(group) > 1 else {}
        means |= {"alpha_mean": fmean(alphas)} if alphas else {}
        points = [(name, value, 0) for name, value in means.items()]
        # With shots as the step, grouping by method draws accuracy against shots, as the first chart.
        points.append(("across_shots/accuracy", means["accuracy_mean"], group[0].shots))
        self._experiment.write(key, {}, points, time.time_ns() // 10**6)
        self._experiment.tag(key, "members", members)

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
        scalars = {"alpha": result.alpha, **result.measured()}
        points = [(name, value, 0) for name, value in scalars.items() if value is not None]
        for role, key in result.curves.items():
            curve = lock.curves[key]
            steps = [round(100 * alpha) for alpha in curve["alphas"]]  # a step must be an integer
            for measure in curve.keys() - {"alphas"}:
                points += [
                    (f"curve/{role}_{measure}", value, step)
                    for step, value in zip(steps, curve[measure], strict=True)
                ]
        training = self._store.record(result.checkpoint)
        return points + [
            ("train_loss", loss, step) for step, loss in (training.values["losses"] if training else ())
        ]

    def _attach_checkpoint(self, result: Result, lock: Lock) -> None:
        """Locally a hard link, which takes no space. A server gets each training once."""
        source, run = self._store.tensor_file(result.checkpoint), self._experiment.runs[result.run_id].info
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
            each.data.tags
            for each in self._experiment.runs.values()
            if each.data.tags.get("checkpoint") == result.checkpoint
        )
        if not (uri := next(filter(None, (tags.get("checkpoint_uri") for tags in twins)), None)):
            try:
                self._experiment.client.log_artifact(run.run_id, str(source))
            except Exception as cause:  # each kind of artifact store raises its own library's errors
                raise AweSpecError(
                    f"Cannot store a checkpoint with MLflow ({root_cause(cause)}). Check the experiment's "
                    "artifact location, "
                    "or set protocol.keep_checkpoints to false."
                ) from None
            uri = f"runs:/{run.run_id}/{source.name}"
        self._experiment.tag(result.run_id, "checkpoint_uri", uri)
