"""Each command through the CLI and the API: `python -m benchmarks.commands`. Unix only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import typer
from tabulate import tabulate

import awe_spec
from benchmarks.study import write_dataset

_RULES = ("lp", "awe-lp", "calibrated-lp", "constant-lp", "wise-lp-oracle")


def _write_inputs(folder: Path, backbone: str, classes: int) -> None:
    for name, tests in (("few", 10), ("many", 100)):
        dataset = write_dataset(folder / name, classes, {"train": 16, "val": 5, "test": tests})
        protocol = {"shots": [1, 2, 4, 8, 16], "seeds": list(range(1, 21))}
        methods = [{"method": rule, "steps": 200} for rule in _RULES] if name == "few" else ["zero-shot"]
        spec = {"backbones": backbone, "datasets": dataset, "protocol": protocol, "methods": methods}
        (folder / f"{name}.yaml").write_text(json.dumps(spec))
    write_dataset(folder / "photos", classes, {"train": 16})


def _commands(inputs: Path, workspace: awe_spec.Workspace) -> Iterator[tuple[str, list, Callable]]:
    """A title, the CLI's arguments and the same call in Python."""
    few, many, model = inputs / "few.yaml", inputs / "many.yaml", workspace.root / "model"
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
    yield "run, zero-shot on 100 a class", ["run", many], lambda: awe_spec.run(many, workspace, **quiet)
    yield "clean", ["clean"], lambda: awe_spec.clean(workspace)
    os.rename(workspace.cache, workspace.root / "earlier")  # so that nothing is cached
    options = awe_spec.FitOptions(**quiet)
    yield (
        "fit, 16 a class",
        ["fit", photos, "--out", model],
        lambda: awe_spec.fit(photos, model, workspace, options=options),
    )
    yield "predict, 16 a class", ["predict", model, photos], lambda: list(awe_spec.predict(model, [photos]))


def _through_cli(arguments: list, folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", "awe_spec", *map(str, arguments)]
        _, status, usage = os.wait4(
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=output).pid, 0
        )
        if status:
            output.seek(0)
            sys.exit(output.read())
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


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
                    rows[title] = [title, *_through_cli(arguments, inputs / side)]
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
