"""Each benchmark's gate passes the product's result and fails wrong ones, on a tiny model."""

import pytest
import timm
import torch
import typer
from safetensors.torch import save_file

from awe_spec.methods import Images
from awe_spec.methods.seeding import seeded
from awe_spec.models.features import FeatureSource
from benchmarks import __main__ as command
from benchmarks import families, paper, towers
from benchmarks.agreement import Gate, of_gain, of_size, of_spread
from benchmarks.bench import Bench
from tests.support.stand_ins import write_model


def tiny_timm(bench, scale):
    """It has other weights beside each CLIP."""
    with seeded(len(bench.name), bench.device):
        save_file(timm.create_model("test_resnet").state_dict(), bench.workspace.root / "timm.safetensors")
    return towers.dinov2(bench, scale, "timm:test_resnet/timm.safetensors")


# The families are shortened, and a tiny random tower needs a higher rate to learn anything.
JOBS = command.JOBS | {
    "dinov2": tiny_timm,
    "probes": lambda bench, _: [families._probes(bench, classes=4, steps=150)],
    "sweep": lambda bench, _: [families._sweep(bench, classes=4, steps=15, batch=4, lr=3e-3)],
    "paper": lambda bench, _: [paper._paper(bench, (3,), (1,), passes=2, tests=3, probe_steps=20)],
}


class Watched(Bench):
    """Keeps the last race's two results and its gates."""

    def race(self, job, baseline, theirs, ours, gates, **options):
        self.theirs, self.ours, self.gates = theirs().detach(), ours().detach(), gates
        return super().race(job, baseline, lambda: self.theirs, lambda: self.ours, gates, **options)

    def verdicts(self, result):
        return [gate.check(self.theirs, result).passed for gate in self.gates]


def run(job, folder):
    torch.manual_seed(0)
    bench = Watched(f"local-dir:{folder}", False, None, "cpu", "fp32", [], steps=3, count=64)
    timings = list(JOBS[job](bench, 1))
    assert all(check.passed for each in timings for check in each.checks), timings
    return bench


@pytest.fixture(autouse=True)
def small_jobs(monkeypatch):
    monkeypatch.setattr("benchmarks.stock.WORKERS", 0)
    monkeypatch.setattr("benchmarks.paper._SHOTS", (1, 4))


@pytest.mark.parametrize("job", JOBS)
def test_wrong_results_fail_every_gate_of_a_job(lab, monkeypatch, job):
    monkeypatch.setattr(Watched, "rounding", 0.2)  # bf16's, the widest
    bench = run(job, lab.root / "vit")
    right = bench.ours
    wrong = {
        "the best constant": right.mean(0).expand_as(right),
        "shuffled": right[torch.randperm(len(right))],
        "not a number": right * torch.nan,
    }
    if job in ("probes", "sweep"):
        wrong |= {f"always {each}": torch.full_like(right, each) for each in range(101)}
        wrong["untrained"] = right[:1].expand_as(right)
    elif job == "step":
        wrong["untrained"] = torch.zeros_like(right)
    else:
        wrong["untrained"] = run(job, write_model(lab.root / "other", seed=1, quick_gelu=True)).ours
    assert [name for name, result in wrong.items() if any(bench.verdicts(result))] == []


def test_training_only_the_head_fails(lab):
    bench = run("step", lab.root / "vit")
    bench.ours[bench.gates[1].part] = 0
    assert bench.verdicts(bench.ours) == [True, False]


@pytest.mark.parametrize("job", ["embed", "probes", "sweep"])
def test_the_command_fails_when_the_product_shuffles_its_features(lab, monkeypatch, capsys, job):
    features, pixels, race = FeatureSource.features, Images.pixels, Bench.race

    def shuffled(self, files, *options):
        return features(self, files, *options).roll(1, 0)

    def sabotaged(self, *arguments, **options):
        monkeypatch.setattr(FeatureSource, "features", shuffled)
        monkeypatch.setattr(Images, "pixels", lambda images: pixels(images).roll(5, 0))
        return race(self, *arguments, **options)

    monkeypatch.setattr(Bench, "race", sabotaged)
    monkeypatch.setattr(command, "JOBS", JOBS)
    with pytest.raises(typer.Exit) as ended:
        command.main([job], "local-dir:vit", device="cpu", precision="fp32")
    assert ended.value.exit_code == 1
    assert "FAILS" in capsys.readouterr().out


@pytest.mark.parametrize(("measure", "flat"), [(of_size, 0.0), (of_spread, 100.0), (of_gain, 25.0)])
def test_nothing_passes_where_the_baseline_found_nothing(measure, flat):
    result = torch.full((6,), flat)
    assert not Gate("result", measure, 0.5).check(result, result).passed
