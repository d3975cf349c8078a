"""One column of Table 4 at its full recipes, beside `plan`'s estimate: `python -m benchmarks.table4`.

It takes minutes on a GPU, and days on a CPU.
"""

import time
from pathlib import Path

import typer
from tabulate import tabulate

import awe_spec
from awe_spec.models.device import describe_device
from benchmarks.bench import Bench
from benchmarks.study import study

_SPEC = Path(__file__).parents[1] / "specs" / "table4.yaml"


def main(classes: int = 100, shots: int = 16, held_out: int = 20, device: str = "auto") -> None:
    """Run each method in turn on generated images, with random weights. Later ones share earlier work."""
    bench = Bench("ViT-B-32/openai", True, None, device, "auto", [])
    whole, on = awe_spec.load_spec(_SPEC), {"device": str(bench.device)}
    methods = [entry | {"shots": [shots]} for entry in whole.resolved()["methods"]]
    spec, rows = study(bench, classes, held_out, methods, shots=[shots], seeds=[1]), []
    for entry in spec.entries:
        only = awe_spec.Selection(methods=[entry.name])
        plan, start = awe_spec.plan(spec, bench.workspace, only=only, **on), time.perf_counter()
        outcome = awe_spec.run(spec, bench.workspace, only=only, track=False, progress=False, **on)
        rows.append([entry.name, plan.gflop / 1e3, plan.seconds, time.perf_counter() - start])
        typer.echo(f"{entry.name}: {outcome.failures or f'{rows[-1][-1]:.1f} s'}", err=True)
    print(tabulate(rows, ["Method", "TFLOP", "Estimate", "Seconds"], "github", floatfmt=".1f"))
    hours = awe_spec.plan(whole, bench.workspace, **on).seconds / 3600
    print(f"On {describe_device(bench.device)}, plan gives all of Table 4 {hours:.1f} hours.")


if __name__ == "__main__":
    typer.run(main)
