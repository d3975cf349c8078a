"""The commands that plan and run a spec."""

import json
import sys
from typing import Annotated

import typer

import awe_spec
from awe_spec.cli.options import (
    Backbones,
    Data,
    Datasets,
    Devices,
    Methods,
    Overrides,
    Plugins,
    Seeds,
    Shots,
    SpecFile,
    Track,
    selection,
)

commands = typer.Typer()


@commands.command()
def run(
    spec: SpecFile,
    overrides: Overrides = None,
    data: Data = None,
    device: Devices = "auto",
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Compute one of N parts. The last to end records all.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: its address, auto or local.")
    ] = None,
    track: Track = True,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Gather outputs in registry/bundles/ for DVC.")
    ] = False,
    backbones: Backbones = None,
    datasets: Datasets = None,
    methods: Methods = None,
    shots: Shots = None,
    seeds: Seeds = None,
    plugins: Plugins = None,
) -> None:
    """Compute a spec's missing results, record them in registry/ and MLflow, and show the tables."""
    from awe_spec.api.reporting import summary

    loaded, only = (
        awe_spec.load_spec(spec, overrides or ()),
        selection(backbones, datasets, methods, shots, seeds),
    )
    outcome = awe_spec.run(
        loaded,
        awe_spec.Workspace(data=data),
        device=device,
        only=only,
        shard=shard,
        ray=ray,
        track=track,
        bundle=bundle,
    )
    if outcome.remaining:
        print(f"Shard {shard} has ended, with {outcome.remaining:,} of the spec's tasks still to be done.")
        print("If a cell keeps failing, a run without --shard records the others.")
    else:
        print(summary(outcome.results, loaded, styled=sys.stdout.isatty()))
        print(f"Results: registry/results/{outcome.results_file.name}")
    if outcome.failures:
        lines = "".join(f"\n  {cell}: {why}" for cell, why in outcome.failures.items())
        sys.exit(f"error: {len(outcome.failures)} cells failed; `awe-spec --verbose run` shows where.{lines}")


@commands.command()
def plan(
    spec: SpecFile,
    overrides: Overrides = None,
    data: Data = None,
    device: Devices = "auto",
    backbones: Backbones = None,
    datasets: Datasets = None,
    methods: Methods = None,
    shots: Shots = None,
    seeds: Seeds = None,
    plugins: Plugins = None,
) -> None:
    """Show what `run` would download and compute, and the time and disk that it needs."""
    from humanize import metric
    from tabulate import tabulate

    from awe_spec.core.units import duration_text, size_text

    only = selection(backbones, datasets, methods, shots, seeds)
    found = awe_spec.plan(
        awe_spec.load_spec(spec, overrides or ()), awe_spec.Workspace(data=data), device=device, only=only
    )
    print(f"{found.name}: {found.cells:,} cells\n")
    counts = [
        (kind, count, count - found.to_run.get(kind, 0), found.to_run.get(kind, 0))
        for kind, count in found.tasks.items()
    ]
    print(tabulate(counts, ["task", "distinct", "cached", "to run"], intfmt=","), end="\n\n")
    trainings = sum(found.trainings.values())
    facts = {
        "Trainings": f"{trainings:,} distinct"
        + "".join(f", {name} {count:,}" for name, count in found.trainings.items()),
        "Saved by sharing": f"{found.trainings_unshared - trainings:,} of {found.trainings_unshared:,}",
        "Images to embed": f"{found.images_to_embed:,}",
        "Missing data": ", ".join(found.missing_datasets) or "none",
        "Downloads": size_text(found.download_bytes)
        + "".join(f", and {name} by hand" for name in found.by_hand),
        "Weights to download": ", ".join(map(str, found.weight_downloads())) or "none",
        "Device": f"{found.device}, in {' and '.join(sorted(set(found.precision.values())))}",
        "Arithmetic": metric(1e9 * found.gflop, "FLOP"),
        "Time": f"about {duration_text(found.seconds)}" if found.to_run else "nothing to run",
        "Disk": f"about {size_text(found.disk_bytes)} of {size_text(found.free_bytes)} free",
    }
    print(tabulate(facts.items(), tablefmt="plain", disable_numparse=True))
    if found.tied_to_classes:
        print(
            f"\nn/a on other classes: {', '.join(found.tied_to_classes)}. Each learns weights or a cache for "
            "every class that it is trained on, and has none for the others."
        )


@commands.command()
def schema(
    plugins: Plugins = None,
) -> None:
    """Print the JSON Schema of specs, for editors."""
    print(json.dumps(awe_spec.spec_schema(), indent=1))
