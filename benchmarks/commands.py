"""Each command through the CLI and the API: `python -m benchmarks.commands`. Unix only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import typer
from tabulate import tabulate

import awe_spec
from benchmarks.study import write_dataset

_STOPWATCH = Path(__file__).with_name("stopwatch.py")
_RULES = ("lp", "awe-lp", "calibrated-lp", "constant-lp", "wise-lp-oracle")


def _write_inputs(folder: Path, backbone: str, classes: int) -> None:
    for name, tests in (("few", 10), ("20", 20), ("200", 200)):
        dataset = write_dataset(folder / name, classes, {"train": 16, "val": 5, "test": tests})
        protocol = {"shots": [1, 2, 4, 8, 16], "seeds": list(range(1, 21))}
        methods = [{"method": rule, "steps": 200} for rule in _RULES] if name == "few" else ["zero-shot"]
        spec = {"backbones": backbone, "datasets": dataset, "protocol": protocol, "methods": methods}
        (folder / f"{name}.yaml").write_text(json.dumps(spec))
    write_dataset(folder / "photos", classes, {"train": 16})


def _commands(inputs: Path, workspace: awe_spec.Workspace) -> Iterator[tuple[str, list, Callable]]:
    """A title, the CLI's arguments and the same call in Python."""
    few, model = inputs / "few.yaml", workspace.root / "model"
    quiet, photos = {"progress": False}, inputs / "photos"
    yield "--help", ["--help"], lambda: None
    yield "splits", ["splits", few], lambda: awe_spec.splits(few, workspace)
    yield "plan, 500 cells", ["plan", few], lambda: awe_spec.plan(few, workspace)
    for title in ("run, 500 cells of 200 steps", "run again"):
        yield title, ["run", few], lambda: awe_spec.run(few, workspace, **quiet)
    yield "report", ["report", few], lambda: awe_spec.report(few, workspace)
    yield (
        "compare",
        ["compare", few, "lp", "awe-lp"],
        lambda: awe_spec.compare(few, ["lp", "awe-lp"], workspace),
    )
    run_id = awe_spec.results_frame(few, workspace).run_id[0]
    yield "lineage", ["lineage", run_id], lambda: awe_spec.lineage(run_id, workspace)
    yield "verify", ["verify", run_id], lambda: awe_spec.verify(run_id, workspace, **quiet)
    yield "export", ["export", run_id, "--out", model], lambda: awe_spec.export(run_id, model, workspace)
    for spec in (inputs / "20.yaml", inputs / "200.yaml"):
        title = f"run, zero-shot on {spec.stem} a class"
        yield title, ["run", spec], partial(awe_spec.run, spec, workspace, **quiet)
    yield "clean", ["clean"], lambda: awe_spec.clean(workspace)
    os.rename(workspace.cache, workspace.root / "earlier")  # so that nothing is cached
    options = awe_spec.FitOptions(**quiet)
    yield (
        "fit, 16 a class",
        ["fit", photos, "--out", model, "--replace"],
        lambda: awe_spec.fit(photos, model, workspace, options=options, replace=True),
    )
    yield "predict, 16 a class", ["predict", model, photos], lambda: list(awe_spec.predict(model, [photos]))
    one, onnx = photos / "0/train0.jpg", workspace.root / "onnx"
    yield "predict, one image", ["predict", model, one], lambda: list(awe_spec.predict(model, one))
    yield (
        "export, ONNX",
        ["export", model, "--format", "onnx", "--out", onnx],
        lambda: awe_spec.export(model, onnx, workspace, format="onnx"),
    )


def through_cli(arguments: list, folder: Path) -> list[float]:
    command = [sys.executable, _STOPWATCH, sys.executable, "-m", "awe_spec", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(each) for each in done.stdout.split()]


def main(backbone: str = "ViT-B-32/openai", classes: int = 10) -> None:
    """Time each command on generated images. API times leave out imports that earlier calls paid for."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, rows = Path(scratch), {}
        _write_inputs(inputs, backbone, classes)
        for side in ("cli", "api"):
            (inputs / side).mkdir()
            for title, arguments, call in _commands(inputs, awe_spec.Workspace(inputs / side)):
                start = time.perf_counter()
                if side == "cli":
                    rows[title] = [title, *through_cli(arguments, inputs / side)]
                else:
                    call()
                    rows[title].append(time.perf_counter() - start)
    print(
        tabulate(
            rows.values(), ["Command", "CLI seconds", "Peak GB", "API seconds"], "github", floatfmt=".2f"
        )
    )


if __name__ == "__main__":
    typer.run(main)
