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
    Path, typer.Argument(metavar="SPEC", help="A spec, or a results CSV file.", show_default=False)
]


@commands.command()
def report(
    source: Source,
    kinds: Annotated[
        list[str] | None,
        typer.Option("--format", help="Any of md, tex, csv, json, pdf, svg, png and html. By default all."),
    ] = None,
    against: Annotated[
        Literal["paper"] | None, typer.Option(help="Set the results beside published figures.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder, in place of registry/reports/NAME.")] = None,
    imported: Annotated[
        list[Path] | None, typer.Option("--with", help="Another results CSV file, to show as imported.")
    ] = None,
    metric: Annotated[
        str, typer.Option(help="accuracy, balanced_accuracy, top5, nll, ece, or one that a method logged.")
    ] = "accuracy",
    decimals: Annotated[int, typer.Option(help="Of the figures in tables.")] = 2,
    columns: Annotated[
        list[str] | None, typer.Option("--column", help="Keep this column, such as '16 shots'. Repeatable.")
    ] = None,
    caption: Annotated[
        str | None, typer.Option(help="Replaces each table's title, for which {title} stands in it.")
    ] = None,
    cost: Annotated[
        bool, typer.Option("--cost", help="Add parameters, arithmetic, time and memory.")
    ] = False,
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
    )
    print(terminal(made.tables, sys.stdout.isatty()))
    for folder in {file.parent for file in made.files}:
        print(f"Wrote {len(made.files)} files to {os.path.relpath(folder)}")


@commands.command()
def compare(
    source: Source,
    rest: Annotated[
        list[str], typer.Argument(metavar="METHOD METHOD | SPEC [METHOD]...", show_default=False)
    ],
    plugins: Plugins = None,
) -> None:
    """Give the difference between two methods, or two results files, with a 95% interval."""
    from awe_spec.reports.formats import terminal

    other = rest.pop(0) if Path(rest[0]).suffix.lower() in (".csv", ".yaml", ".yml") else None
    print(terminal(awe_spec.compare(source, rest, other=other).tables))
