"""The commands that pin, trace, check and tidy results."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import awe_spec
from awe_spec.cli.options import Data, Device, Overrides, Plugins, SpecFile
from awe_spec.core.units import shots_text

commands = typer.Typer()

RunId = Annotated[
    str, typer.Argument(help="From the run_id column of a results file. Its first few characters will do.")
]


@commands.command()
def splits(
    spec: SpecFile,
    overrides: Overrides = None,
    data: Data = None,
    datasets: Annotated[list[str] | None, typer.Option("--dataset", help="Only this dataset.")] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET", help="Accept that this dataset's images have changed."),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Check the images, and record which ones each seed trains on."""
    loaded = awe_spec.load_spec(spec, overrides or ())
    for name in awe_spec.splits(
        loaded, awe_spec.Workspace(data=data), datasets=datasets or (), accept=accept or ()
    ):
        print(f"{name}: registry/splits/{name}/")


@commands.command()
def verify(
    target: Annotated[
        str,
        typer.Argument(
            metavar="RUN_ID|SPEC|RESULTS.csv", help="One result, or all of a spec or results file."
        ),
    ],
    sample: Annotated[
        int | None, typer.Option(min=1, help="Check only this many of a spec's results.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="Points of accuracy to allow, on other hardware.")
    ] = 0.0,
    overrides: Overrides = None,
    data: Data = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Compute results again from the images, and check that they match. Exits 1 if not."""
    chosen = awe_spec.load_spec(target, overrides) if overrides else target
    verdicts = awe_spec.verify(
        chosen, awe_spec.Workspace(data=data), sample=sample, tolerance=tolerance, device=device
    )
    missing = [verdict.label for verdict in verdicts if verdict.recorded is None]
    for verdict in verdicts:
        if row := verdict.recorded:
            word = "match   " if verdict.matches else "MISMATCH"
            print(f"{word} {row.run_id}  {_cell_text(row.label)}: {row.accuracy:.2f}")
            for difference in verdict.differences:
                print(f"  - {difference}")
    if missing:
        print(
            f"MISSING  {len(missing)} cells have no result, such as {_cell_text(missing[0])}. Run the spec."
        )
    if wrong := sum(not verdict.matches for verdict in verdicts):
        sys.exit(f"{wrong} of {len(verdicts)} cells do not match.")


def _cell_text(label: tuple[str, str, str, str, int, int]) -> str:
    *_, eval_set, method, shots, seed = label
    return f"{method} on {eval_set}, {shots_text(shots)}, seed {seed}"


@commands.command()
def status(
    source: Annotated[Path, typer.Argument(metavar="SPEC", help="A spec, or a results CSV file.")],
    overrides: Overrides = None,
    data: Data = None,
    stamp: Annotated[
        Path | None, typer.Option(help="For DVC: change this file whenever a result is stale.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Count the results that are current, missing, or stale because an input has changed."""
    from awe_spec.results.rows import describe_stale

    chosen = awe_spec.load_spec(source, overrides) if overrides else source
    found = awe_spec.status(chosen, awe_spec.Workspace(data=data), stamp=stamp)
    print(
        f"{found.name}: {len(found.current)} current, {len(found.stale)} stale, {len(found.missing)} missing"
    )
    for sentence in (*describe_stale(found.stale), *found.notes):
        print(sentence)


@commands.command()
def lineage(
    run_id: RunId,
    plugins: Plugins = None,
) -> None:
    """Show the weights, images, settings and code that a result was computed from."""
    from ruamel.yaml import YAML

    for key, value in awe_spec.lineage(run_id).items():
        yaml = YAML()
        yaml.default_flow_style = None if key == "curves" else False  # a curve reads best on one line
        if value:
            yaml.dump({key: value}, sys.stdout)


@commands.command()
def predictions(
    run_id: RunId,
    data: Data = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Print a result's test images as CSV: path, label, prediction and confidence."""
    from awe_spec.results.rows import csv_text

    table = awe_spec.predictions(run_id, awe_spec.Workspace(data=data), device=device).round(4)
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    print(csv_text([list(table.columns), *rows]), end="")


@commands.command()
def init(
    specs: Annotated[
        list[str] | None,
        typer.Argument(help="Spec files, or names of shipped specs. By default those under specs/."),
    ] = None,
    pipeline: Annotated[Path, typer.Option(help="The pipeline file to write.")] = Path("dvc.yaml"),
    plugins: Plugins = None,
) -> None:
    """Set up git and DVC here, so that `dvc repro` runs your specs. Repeat it after adding a spec."""
    stages = awe_spec.init(specs=specs or (), pipeline=pipeline)
    print(f"git and DVC are set up here, and {pipeline} has the stages {', '.join(stages)}.")
    print(f"Shipped specs are copied to specs/. Next: awe-spec run SPEC, or dvc repro {pipeline}")


@commands.command()
def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    plugins: Plugins = None,
) -> None:
    """Free disk space by deleting the cached work that no spec needs."""
    from awe_spec.core.units import size_text

    cleaned = awe_spec.clean(dry_run=dry_run)
    print(f"{'Would delete' if dry_run else 'Deleted'} {cleaned.files} files, {size_text(cleaned.bytes)}.")


@commands.command()
def rebuild_mlflow(
    plugins: Plugins = None,
) -> None:
    """Log to MLflow every stored result that it lacks."""
    print(f"MLflow has all {awe_spec.rebuild_mlflow()} results.")
