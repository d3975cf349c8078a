"""`awe-spec clean` and `awe-spec rebuild-mlflow`."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from awe_spec.core.errors import AweSpecError
from awe_spec.core.files import PARTIAL_SUFFIX
from awe_spec.core.workspace import Workspace
from awe_spec.provenance.judging import judged_as_recorded
from awe_spec.results.lock import all_locks
from awe_spec.runtime.retention import Retention
from awe_spec.runtime.store import Store
from awe_spec.serving.staging import recover_all
from awe_spec.tracking.mlflow_store import set_aside_if_damaged
from awe_spec.tracking.mlflow_view import MlflowView

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleaned:
    """How much `clean` deleted."""

    files: int
    bytes: int


def clean(workspace: Workspace | None = None, *, dry_run: bool = False) -> Cleaned:
    """Delete stored outputs that no spec needs. A spec counts while its file or its results exist.

    What a killed `fit` or `export` left goes too, and the model that it was replacing is put back.
    """
    workspace = workspace or Workspace()
    with workspace.mutex("clean"):
        for mark in workspace.cache.glob("locks/running-*"):
            try:
                FileLock(mark).acquire(blocking=False).lock.release()
            except Timeout:
                raise AweSpecError(
                    f"{workspace.root}: a run is under way here. Clean up when it has ended."
                ) from None
        unneeded = _unneeded_files(workspace)
        statuses = [file.stat() for file in unneeded]
        doomed = {(status.st_dev, status.st_ino) for status in statuses}
        # MLflow's hard links would keep the space in use.
        links = [
            file
            for file in workspace.mlflow_artifacts.rglob("*.safetensors")
            if (file.stat().st_dev, file.stat().st_ino) in doomed
        ]
        locks = [file for file in workspace.cache.glob("locks/*") if file.stem != "clean"]
        for file in () if dry_run else (*unneeded, *links, *locks):
            file.unlink(missing_ok=True)
        sizes = [status.st_size for status in statuses] + recover_all(workspace, dry_run=dry_run)
        for folder in _unfinished_models(workspace):
            sizes += [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
            if not dry_run:
                shutil.rmtree(folder)
    return Cleaned(len(sizes), sum(sizes))


def _unfinished_models(workspace: Workspace) -> list[Path]:
    """Version 0.1 built models under random names. A whole one may be a model's only copy, so it stays."""
    name, unfinished = f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}/", []
    for folder in (*workspace.root.glob(name), *workspace.root.glob(f"*/{name}")):
        if (folder / "model.json").exists():
            log.warning("%s: a model that an interrupted command left. Rename or delete it.", folder)
        else:
            unfinished.append(folder)
    return unfinished


def _unneeded_files(workspace: Workspace) -> list[Path]:
    needed, cache = Retention(workspace).needed, workspace.cache
    for lock in all_locks(workspace):  # results may have come from git, without a run here
        checkpoints = {result.checkpoint for result in lock.results}
        predictions = {result.evaluation for result in lock.results}
        needed.records |= checkpoints | predictions
        needed.tensors |= predictions | (checkpoints if lock.spec["protocol"]["keep_checkpoints"] else set())
    found = {
        *(file for file in cache.glob("tasks/*.json") if file.stem not in needed.records),
        *(file for file in cache.glob("tasks/*.safetensors") if file.stem not in needed.tensors),
        *(file for file in cache.glob("snapshots/*") if file.stem not in needed.records),
        *(file for file in cache.glob("features/*/*/*") if file.parts[-3] not in needed.features),
        *cache.glob("verify-*/**/*"),
        *cache.rglob(f".*{PARTIAL_SUFFIX}"),
    }
    return sorted(file for file in found if file.is_file())


def rebuild_mlflow(workspace: Workspace | None = None) -> int:
    """Log every stored result that MLflow lacks, and return how many results there are.

    A database that no longer opens is renamed, not deleted. Checkpoints and training losses come
    back only if the store, or a bundle, still has them.
    """
    workspace = workspace or Workspace()
    locks = all_locks(workspace)
    with workspace.in_use():
        if aside := set_aside_if_damaged(workspace):
            log.info("The damaged database is now %s", aside.name)
        for lock in locks:
            judged, _ = judged_as_recorded(lock, workspace)
            MlflowView(lock.name, workspace, Store(workspace)).complete(judged)
    return sum(len(lock.results) for lock in locks)
