"""The device path, with random weights. `python -m pytest -m gpu` runs it on CUDA.

Each test also runs on the CPU, so that a mistake in the test does not wait for a GPU to show.
"""

import sys

import pytest
import torch

from awe_spec.methods.registry import available
from awe_spec.models.features import FeatureSource
from awe_spec.runtime import executor
from tests.support.lab import BIRDS, FT, LP
from tests.support.quick import quick

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def without_mlflow_or_dvc(monkeypatch):
    for name in ("mlflow", "dvc"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    """A faulty fast path must fail these tests, and not be switched off."""
    monkeypatch.setattr(executor, "switch_off_faulty_paths", lambda device, workspace: None)
    monkeypatch.setattr(executor, "with_recovery", lambda work, device, release: work())


@pytest.mark.parametrize("backbone", ["vit", "resnet"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_features_match_the_cpus_and_ignore_the_batch(lab, device, backbone, precision, tolerance):
    def source(on, precision):
        spec = lab.spec(["zero-shot"], backbone=f"local-dir:{backbone}", precision=precision)
        (cell,) = lab.plan(spec, on).cells
        return FeatureSource(cell.evaluation.source.backbone, None), cell.eval_set.test.files

    (ours, files), (reference, _) = source(device, precision), source("cpu", "fp32")
    features, expected = ours.features(files), reference.features(files)
    assert (features - expected).norm() <= tolerance * expected.norm()
    assert torch.equal(ours.features(files[:4:-1]), features.flip(0)[:-5])


@pytest.mark.parametrize(
    "method", [{"method": "lp", **LP, "batch_size": 5}, {"method": "ft", **FT}], ids=["lp", "ft"]
)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-2), ("bf16", 0.1)])
def test_training_follows_the_cpus(lab, device, method, precision, tolerance):
    ours, theirs = (
        each.fit(given)
        for each, given, _ in (lab.given(method, device, precision=precision), lab.given(method))
    )
    assert ours.losses == pytest.approx(theirs.losses, abs=tolerance)


@pytest.mark.parametrize(("backbone", "precision"), [("vit", "bf16"), ("resnet", "fp32")])
def test_every_method_runs_and_repeats_exactly(new_lab, device, backbone, precision):
    names = [
        name
        for name, (method, rule) in available().items()
        if method.__module__.startswith("awe_spec.")
        and (not rule or name in ("awe-lp", "awe-ft"))
        and (backbone == "vit" or name not in ("clip-lora", "maple", "promptsrc", "promptalign", "2sfs"))
    ]
    runs = []
    for lab, seeds in ((new_lab("one"), [2]), (new_lab("two"), [1, 2])):
        birds = BIRDS | {"descriptions": "sentences.json", "support": "bees/images"}
        spec = lab.spec(
            [quick(name, lab) for name in names],
            backbone=f"local-dir:{backbone}",
            precision=precision,
            seeds=seeds,
            datasets=[birds],
        )
        runs.append({row.label: (row, lab.state(row)) for row in lab.run(spec, device=device).results})
    for label, (row, state) in runs[0].items():
        assert row == runs[1][label][0]
        torch.testing.assert_close(state, runs[1][label][1], atol=0, rtol=0)
