"""`awe-spec data`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import awe_spec
from awe_spec.cli.options import Data

commands = typer.Typer(name="data", help="The dataset catalogue, downloads and checks.", no_args_is_help=True)

_PROBLEMS_SHOWN = 50


@commands.command("list")
def list_(data: Data = None) -> None:
    """Show each dataset's size, licence, credit and status."""
    from tabulate import tabulate

    from awe_spec.core.units import size_text

    rows = [
        (
            entry.name,
            status,
            entry.classes,
            sum(entry.sizes.values()),
            "unknown" if entry.megabytes is None else size_text(1e6 * entry.megabytes),
            entry.licence,
            entry.credit,
        )
        for entry, status in (
            (each.entry, each.status) for each in awe_spec.list_datasets(awe_spec.Workspace(data=data))
        )
    ]
    header = ["Dataset", "Status", "Classes", "Images", "Download", "Licence", "Credit"]
    print(tabulate(rows, header, intfmt=",", maxcolwidths=[None] * 5 + [26, 32]))


@commands.command()
def get(
    names: Annotated[list[str], typer.Argument(metavar="DATASET...")],
    archives: Annotated[
        list[Path] | None, typer.Option("--archive", help="A file that you fetched yourself.")
    ] = None,
    data: Data = None,
) -> None:
    """Download, check and unpack datasets."""
    workspace = awe_spec.Workspace(data=data)
    awe_spec.get_datasets(names, workspace, archives=archives or ())
    print(f"Ready under {workspace.data}: {', '.join(names)}")


@commands.command()
def check(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[DATASET]...", help="By default all that are there.")
    ] = None,
    data: Data = None,
) -> None:
    """Find missing, corrupt and miscounted files. Exits 1 if there are any."""
    workspace, total = awe_spec.Workspace(data=data), 0
    for name in names or [
        each.entry.name
        for each in awe_spec.list_datasets(workspace)
        if each.status in ("present", "incomplete")
    ]:
        problems = awe_spec.check_dataset(name, workspace)
        total += len(problems)
        print(
            f"{name}: {f'{len(problems)} problems' if problems else 'ok'}",
            *problems[:_PROBLEMS_SHOWN],
            sep="\n  ",
        )
    sys.exit(1 if total else 0)
