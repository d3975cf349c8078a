"""The commands that read finished results."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import awe_spec
from awe_spec.cli.options import Data, Overrides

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
    overrides: Overrides = None,
    data: Data = None,
) -> None:
    """Write tables, figures and an HTML page from finished results."""
    from awe_spec.reports.formats import terminal

    chosen = awe_spec.load_spec(source, overrides) if overrides else source
    made = awe_spec.report(
        chosen, awe_spec.Workspace(data=data), kinds=kinds or (), against_paper=bool(against), out=out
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
) -> None:
    """Give the difference between two methods, or two results files, with a 95% interval."""
    from awe_spec.reports.formats import terminal

    other = rest.pop(0) if Path(rest[0]).suffix.lower() in (".csv", ".yaml", ".yml") else None
    print(terminal(awe_spec.compare(source, rest, other=other).tables))
