"""Files as each format version wrote them must always open. Never regenerate the samples."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import awe_spec
from awe_spec.provenance.lock_entries import recorded_spec
from awe_spec.results.lock import all_locks
from awe_spec.results.rows import Row, read_rows

V1 = Path(__file__).parent / "v1"


def test_manifests_results_and_lock(tmp_path):
    workspace = awe_spec.Workspace(shutil.copytree(V1, tmp_path / "study"))
    (lock,) = all_locks(workspace)
    assert read_rows(workspace.results / "study.csv") == [Row(**each.model_dump()) for each in lock.results]
    assert awe_spec.lineage(lock.results[0].run_id, workspace)["curves"]["half"]["alphas"] == [0, 0.5, 1]
    awe_spec.splits(recorded_spec(lock, workspace), workspace)
    stored = sorted(V1.glob("registry/splits/two/*"))
    assert len(stored) == 3
    assert all(path.read_bytes() == (workspace.root / path.relative_to(V1)).read_bytes() for path in stored)


def test_a_version_2_lock_with_a_stale_result(tmp_path):
    workspace = awe_spec.Workspace(shutil.copytree(V1, tmp_path / "study"))
    shutil.copytree(V1.with_name("v2"), workspace.root, dirs_exist_ok=True)
    (lock,) = all_locks(workspace)
    assert read_rows(workspace.results / "study.csv") == [Row(**each.model_dump()) for each in lock.results]
    (stale,), (current,) = lock.stale, lock.current
    assert (stale.stale, lock.settings_of(stale)["steps"], lock.method("awe-lp")["steps"]) == (
        "settings",
        5,
        6,
    )
    assert awe_spec.lineage(current.run_id, workspace)["result"]["balanced_accuracy"] == 50


def test_a_version_2_model_folder_with_joined_encoders():
    probabilities, unfamiliar = awe_spec.load_model(V1.with_name("v2") / "model", "cpu").classify(
        [V1 / "images/a/0.png", V1 / "images/b/0.png", np.full((8, 8, 3), (0, 0, 0), np.uint8)]
    )
    assert probabilities[:, 0].tolist() == pytest.approx([0.9117, 0.0695, 0.0053], abs=1e-3)
    assert unfamiliar.tolist() == [False, False, True]


def test_model_folder():
    probabilities = awe_spec.load_model(V1 / "model", "cpu").probabilities(
        [V1 / "images/a/0.png", V1 / "images/b/0.png"]
    )
    assert probabilities[:, 0].tolist() == pytest.approx([0.1407, 0.2275], abs=1e-3)
