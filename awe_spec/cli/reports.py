"""The commands that read finished results."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import awe_spec
from awe_spec.cli.options import Data, Overrides, Plugins

commands = typer.Typer()

Source = Annotated[
    Path,
    typer.Argument(
        metavar="SPEC", help="The YAML file of an experiment, or a CSV file of results.", show_default=False
    ),
]


@commands.command()
def report(
    source: Source,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--format", help="Write only this: md, tex, csv, json, pdf, svg, png or html. Repeatable."
        ),
    ] = None,
    against: Annotated[
        Literal["paper"] | None, typer.Option(help="Set the results beside published figures.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this folder, not registry/reports/NAME.")] = None,
    imported: Annotated[
        list[Path] | None,
        typer.Option("--with", help="Show the results in this CSV file beside yours. Repeatable."),
    ] = None,
    metric: Annotated[
        str,
        typer.Option(
            help="What the tables show: accuracy, balanced_accuracy (the mean over classes), top5, "
            "nll (negative log-likelihood), ece (calibration error), or a figure that a method logged."
        ),
    ] = "accuracy",
    decimals: Annotated[int, typer.Option(help="How many decimals the tables show.")] = 2,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", help="Keep only this column, such as '16 shots'. Repeatable."),
    ] = None,
    caption: Annotated[
        str | None, typer.Option(help="A title for each table. Write {title} to include the usual one.")
    ] = None,
    cost: Annotated[
        bool,
        typer.Option("--cost", help="Add the parameters, arithmetic, time and memory that each model took."),
    ] = False,
    mistakes: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="Put into the page the N images of each test set that were most confidently wrong. "
            "Anyone who gets the page gets those images.",
        ),
    ] = 0,
    figure_titles: Annotated[bool, typer.Option(help="Put a title above each figure.")] = True,
    overrides: Overrides = None,
    data: Data = None,
    plugins: Plugins = None,
) -> None:
    """Write tables, figures and an HTML page from finished results."""
    from awe_spec.reports.formats import terminal

    chosen = awe_spec.load_spec(source, overrides) if overrides else source
    made = awe_spec.report(
        chosen,
        awe_spec.Workspace(data=data),
        kinds=kinds or (),
        against_paper=bool(against),
        out=out,
        imported=imported or (),
        options=awe_spec.TableOptions(metric, decimals, columns or (), caption),
        figure_titles=figure_titles,
        cost=cost,
        mistakes=mistakes,
    )
    print(terminal(made.tables, sys.stdout.isatty()))
    for folder in {file.parent for file in made.files}:
        print(f"Wrote {len(made.files)} files to {os.path.relpath(folder)}")


@commands.command()
def compare(
    source: Source,
    rest: Annotated[
        list[str],
        typer.Argument(
            metavar="METHOD METHOD | SPEC [METHOD]...",
            help="Two of its methods, or a second spec or results file to compare it with.",
            show_default=False,
        ),
    ],
    plugins: Plugins = None,
) -> None:
    """Say whether two methods, or two results files, differ in accuracy by more than noise."""
    from awe_spec.reports.formats import terminal

    other = rest.pop(0) if Path(rest[0]).suffix.lower() in (".csv", ".yaml", ".yml") else None
    print(terminal(awe_spec.compare(source, rest, other=other).tables))
