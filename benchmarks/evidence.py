"""The commands that read stored results, through the CLI and the API: `python -m benchmarks.evidence`.

None of them runs a model, so a tiny random one makes the results. Unix only.
"""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import typer
from tabulate import tabulate

import awe_spec
from awe_spec.testing.stand_ins import write_model
from benchmarks.commands import through_cli
from benchmarks.study import write_dataset

_ALPHAS = [step / 10 for step in range(1, 11)]
_SHOTS = [1, 2]
_TEST_IMAGES = 2000


def _write_study(root: Path, classes: int, results: int) -> None:
    write_model(root / "vit")
    sizes = {"train": 4, "val": 1, "test": _TEST_IMAGES // classes}
    seeds = list(range(1, 1 + results // len(_ALPHAS) // len(_SHOTS)))
    document = {
        "backbones": "local-dir:vit",
        "datasets": write_dataset(root / "images", classes, sizes),
        "protocol": {"shots": _SHOTS, "seeds": seeds},
        "methods": {"method": "constant-lp", "name": "lp", "steps": 2, "grid": {"alpha": _ALPHAS}},
    }
    (root / "study.yaml").write_text(json.dumps(document))


def _commands(workspace: awe_spec.Workspace, run_id: str) -> list[tuple[list, Callable]]:
    """The CLI's arguments, and the same call in Python."""
    spec, other = workspace.root / "study.yaml", workspace.results / "study.csv"
    pair, ece = ["lp alpha=0.5", "lp alpha=1.0"], awe_spec.TableOptions("ece")
    return [
        (["run", spec, "--no-mlflow"], lambda: awe_spec.run(spec, workspace, track=False, progress=False)),
        (["status", spec], lambda: awe_spec.status(spec, workspace)),
        (["predictions", run_id], lambda: awe_spec.predictions(run_id, workspace)),
        (["compare", spec, *pair], lambda: awe_spec.compare(spec, pair, workspace)),
        (["report", spec], lambda: awe_spec.report(spec, workspace)),
        (
            ["report", spec, "--metric", "ece", "--cost"],
            lambda: awe_spec.report(spec, workspace, options=ece, cost=True),
        ),
        (["report", spec, "--with", other], lambda: awe_spec.report(spec, workspace, imported=[other])),
    ]


def main(classes: int = 10, results: int = 5000, folder: Path | None = None) -> None:
    """Time each on a grid of 10 settings, with as many seeds as it takes to have so many results.

    Making the results takes minutes. With `--folder` they are kept there, and a study that is already
    there is timed as it is.
    """
    with tempfile.TemporaryDirectory() as scratch:
        workspace, rows = awe_spec.Workspace(folder or scratch), []
        if not (spec := workspace.root / "study.yaml").is_file():
            _write_study(workspace.root, classes, results)
        made = awe_spec.run(spec, workspace, track=False, progress=False).results
        for arguments, call in _commands(workspace, made[0].run_id):
            title = " ".join([arguments[0], *(each for each in map(str, arguments) if each.startswith("--"))])
            measured, start = through_cli(arguments, workspace.root), time.perf_counter()
            call()
            rows.append([title, *measured, time.perf_counter() - start])
    print(f"{len(made):,} results of {len(made[0].correct):,} classes, all finished")
    print(tabulate(rows, ["Command", "CLI seconds", "Peak GB", "API seconds"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
