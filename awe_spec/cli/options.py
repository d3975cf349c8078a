"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import awe_spec

if TYPE_CHECKING:
    from awe_spec import Selection

_SLICE = "Run a slice (each may be repeated)"


def _load_plugins(files: list[Path] | None) -> None:
    for file in files or ():
        awe_spec.load_plugin(file)


# Loaded as the command line is read, so no command needs to look at the value.
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", callback=_load_plugins, help="A Python file with your own methods."),
]
SpecFile = Annotated[Path, Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Override a field, as in protocol.seeds=1 or methods.*.steps=100."
    ),
]
Data = Annotated[Path | None, Option(help="The data root. Otherwise AWE_SPEC_DATA, or ./data.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Devices = Annotated[
    str, Option(help="auto (every GPU, or else the CPU), cpu, mps, or such as cuda:0,cuda:2.")
]
Track = Annotated[bool, Option("--mlflow/--no-mlflow", help="Log to MLflow.")]
Backbones = Annotated[list[str] | None, Option("--backbone", rich_help_panel=_SLICE)]
Datasets = Annotated[list[str] | None, Option("--dataset", rich_help_panel=_SLICE)]
Methods = Annotated[list[str] | None, Option("--method", rich_help_panel=_SLICE)]
Shots = Annotated[list[int] | None, Option("--shots", rich_help_panel=_SLICE)]
Seeds = Annotated[list[int] | None, Option("--seed", rich_help_panel=_SLICE)]


def selection(
    backbones: Backbones, datasets: Datasets, methods: Methods, shots: Shots, seeds: Seeds
) -> Selection:
    from awe_spec import Selection

    return Selection(backbones or (), datasets or (), methods or (), shots or (), seeds or ())
