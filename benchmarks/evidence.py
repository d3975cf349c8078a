"""The commands that read stored results, through the CLI and the API: `python -m benchmarks.evidence`.

None of them runs a model, so a tiny random one makes the results. Unix only.
"""

import json
import tempfile
import time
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


def main(classes: int = 10, results: int = 5000) -> None:
    """Time each on a grid of 10 settings, with as many seeds as it takes to have so many results."""
    with tempfile.TemporaryDirectory() as scratch:
        root, sizes = Path(scratch), {"train": 4, "val": 1, "test": _TEST_IMAGES // classes}
        write_model(root / "vit")
        document = {
            "backbones": "local-dir:vit",
            "datasets": write_dataset(root / "images", classes, sizes),
            "protocol": {
                "shots": _SHOTS,
                "seeds": list(range(1, 1 + results // len(_ALPHAS) // len(_SHOTS))),
            },
            "methods": {"method": "constant-lp", "name": "lp", "steps": 2, "grid": {"alpha": _ALPHAS}},
        }
        (spec := root / "study.yaml").write_text(json.dumps(document))
        workspace, pair = awe_spec.Workspace(root), ["lp alpha=0.5", "lp alpha=1.0"]
        made = awe_spec.run(spec, workspace, track=False, progress=False).results
        other, run_id, ece = workspace.results / "study.csv", made[0].run_id, awe_spec.TableOptions("ece")
        calls = [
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
        rows = []
        for arguments, call in calls:
            title = " ".join([arguments[0], *(each for each in map(str, arguments) if each.startswith("--"))])
            measured, start = through_cli(arguments, root), time.perf_counter()
            call()
            rows.append([title, *measured, time.perf_counter() - start])
    print(f"{len(made):,} results of {classes:,} classes")
    print(tabulate(rows, ["Command", "CLI seconds", "Peak GB", "API seconds"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
