"""Lock files, verify, lineage, checkpoints and cleaning."""

import json

import pytest
import torch
from safetensors.torch import load_file

import awe_spec
from tests.support.lab import FT, LP
from tests.support.stand_ins import write_image, write_model

METHODS = ["zero-shot", {"method": "awe-lp", **LP}, {"method": "awe-ft", **FT}]


@pytest.fixture
def result(lab):
    return lab.results(METHODS, shots=4)["awe-ft", 4, 1]


def test_the_results_file_and_the_lock(lab, result):
    csv, lock = lab.stored()["study.csv"].decode(), json.loads(lab.stored()["study.lock.json"])
    assert csv.startswith("backbone,dataset,eval_set,method,shots,seed,accuracy,alpha,labels_used,run_id,")
    assert lock["spec"]["methods"][2]["weight_decay"] == 0.1
    assert lock["backbones"]["local-dir:vit"]["precision"] == "fp32"
    assert len(lock["backbones"]["local-dir:vit"]["sha256"]) == 64
    assert list(lock["datasets"]["birds"]["draws"]) == ["1/4"]
    (environment,) = lock["environments"].values()
    assert torch.__version__.startswith(environment["torch"])
    assert environment["device"].startswith("cpu") and environment["source"]
    assert str(lab.root) not in json.dumps(lock)


def test_verify_recomputes_without_the_cache(lab, result, cli, monkeypatch):
    steps, step = [], torch.optim.AdamW.step
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda optimizer: steps.append(step(optimizer)))
    status, printed = cli("verify", result.run_id[:8], "--device", "cpu")
    assert (status, len(steps)) == (0, 3 * FT["steps"])
    assert f"match    {result.run_id}" in printed
    assert [each.matches for each in awe_spec.verify("study.yaml", device="cpu")] == [True] * 3
    assert len(awe_spec.verify("study.yaml", sample=2, device="cpu")) == 2


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lab, _: write_model(lab.root / "vit", seed=5, quick_gelu=True), "input differs: weights"),
        (
            lambda lab, _: write_image(lab.root / "birds/images/red_fox/20.png", 0, 9),
            "changed: red_fox/20.png",
        ),
        (
            lambda lab, _: (
                write_image(lab.shot_path(1, 3), 0, 99),
                awe_spec.splits("study.yaml", accept=["birds"]),
            ),
            "input differs: shots",
        ),
        (
            lambda lab, row: edit(lab.root / "registry/results/study.csv", f",{row.accuracy},", ",99.9,"),
            "differs from the lock",
        ),
        (
            lambda lab, row: edit(
                lab.root / "registry/results/study.lock.json",
                f'"accuracy": {row.accuracy}',
                '"accuracy": 99.9',
            ),
            "accuracy was 99.9",
        ),
    ],
)
def test_verify_says_what_differs(lab, result, cli, change, message):
    change(lab, result)
    status, printed = cli("verify", result.run_id, "--device", "cpu")
    assert status == 1
    assert "MISMATCH" in printed and message in printed
    assert printed.count("input differs") == message.count("input differs")


def test_verify_of_an_edited_spec(lab, result):
    verdicts = awe_spec.verify(lab.spec([METHODS[0], METHODS[1] | {"lr": 0.1}], shots=4), device="cpu")
    assert [each.differences[:1] for each in verdicts] == [
        ["the spec no longer has this cell"],
        ["input differs: settings"],
        [],
    ]


def test_lineage(lab, result, cli):
    status, printed = cli("lineage", result.run_id)
    assert status == 0
    for fact in (
        "registry/splits/birds/seed-1.json",
        "alpha_quarter",
        result.checkpoint,
        "open_clip_torch",
        "weight_decay: 0.1",
    ):
        assert fact in printed
    assert "no result has the run id" in cli("lineage", "zzz")[1]


def test_a_checkpoint_is_compact_and_gives_its_runs_accuracy(lab, result):
    stored = load_file(lab.root / awe_spec.lineage(result.run_id)["checkpoint"]["file"])
    assert {
        value.dtype for key, value in stored.items() if key.startswith("delta.visual.") and value.ndim > 1
    } == {torch.float16}
    paths, names = lab.test_images()
    right = [guess == name for guess, name in zip(lab.checkpoint(result).predict(paths), names, strict=True)]
    assert 100 * sum(right) / len(right) == pytest.approx(result.accuracy, abs=1e-4)


def test_clean_drops_only_what_no_spec_needs(tracked_lab):
    lab = tracked_lab
    (old,) = lab.run(lab.spec([{"method": "ft", **FT, "lr": 0.01}]), track=True).results
    lab.run(spec := lab.spec(METHODS), track=True)
    lab.run(awe_spec.load_spec(spec, ["methods.*.steps=2"]))  # a trial does not release the real thing
    assert awe_spec.clean(dry_run=True) == (cleaned := awe_spec.clean())
    assert cleaned.bytes > 50_000 and not list(lab.root.rglob(f"{old.checkpoint}.*"))
    assert len(list(lab.root.glob("mlartifacts/**/*.safetensors"))) == 3
    assert not lab.to_run(spec) and awe_spec.plan(spec).images_to_embed == 0
    with lab.workspace.in_use(), pytest.raises(awe_spec.AweSpecError, match="under way"):
        awe_spec.clean()
    for path in (spec, *lab.workspace.results.iterdir()):
        path.unlink()
    awe_spec.clean()
    assert not list(lab.root.glob(".awe-spec/**/*.safetensors"))
