from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from tabulate import tabulate

from awe_spec.models.device import describe_device
from benchmarks.bench import Bench
from benchmarks.families import probes, step, sweep
from benchmarks.paper import paper
from benchmarks.prompts import cocoop, maple, promptalign, promptsrc, tpt, two_stage
from benchmarks.towers import coop, dinov2, embed, one_image, onnx, text

_NAMED_AS_THEY_ARE = (
    embed,
    dinov2,
    text,
    coop,
    probes,
    step,
    sweep,
    paper,
    cocoop,
    maple,
    promptsrc,
    tpt,
    promptalign,
)
JOBS = {job.__name__: job for job in _NAMED_AS_THEY_ARE} | {"one-image": one_image, "2sfs": two_stage}
JOBS |= {"onnx": onnx} if find_spec("onnxruntime") else {}  # it has no build for Python 3.15 yet


def main(
    jobs: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(JOBS)}. By default all.")
    ] = None,
    backbone: str = "ViT-B-32/openai",
    random_weights: Annotated[bool, typer.Option(help="For a machine with no network.")] = False,
    images: Annotated[Path | None, typer.Option(help="A folder of photos. By default the digits.")] = None,
    scale: Annotated[int, typer.Option(help="Multiplies the size of each job. Use 10 or more on a GPU.")] = 1,
    classes: Annotated[
        list[int] | None, typer.Option(help="For probes, step and sweep. Repeat it for several.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Of each fine-tuning. The recipe has 2,000.")] = None,
    count: Annotated[int, typer.Option(help="Of images to embed.")] = 256,
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Time the product beside a plain baseline. Exits 1 if their results disagree."""
    if unknown := set(jobs or ()) - set(JOBS):
        raise typer.BadParameter(f"no benchmark named {unknown.pop()}")
    bench = Bench(
        backbone, random_weights, images, device, precision, sorted(set(classes or [])), steps, count
    )
    timings = [timing for name in dict.fromkeys(jobs or JOBS) for timing in JOBS[name](bench, scale)]
    print(f"{backbone} in {bench.backbone.precision} on {describe_device(bench.device)}")
    rows = [
        (
            each.job,
            each.baseline,
            each.baseline_seconds,
            each.seconds,
            each.baseline_seconds / each.seconds,
            "; ".join(map(str, each.checks)),
            each.note,
        )
        for each in timings
    ]
    print(
        tabulate(
            rows,
            ["Job", "Baseline", "Its seconds", "Ours", "Speed-up", "Disagreement", "Note"],
            "github",
            floatfmt=".3g",
        )
    )
    raise typer.Exit(int(not all(check.passed for each in timings for check in each.checks)))


if __name__ == "__main__":
    typer.run(main)
