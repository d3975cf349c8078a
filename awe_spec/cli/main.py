"""The entry point, and how errors reach the terminal."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
from typing import Annotated

import typer

import awe_spec
from awe_spec.cli import data, doctor, experiments, models, registry, reports
from awe_spec.core.errors import AweSpecError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (experiments, reports, registry, data, models, doctor):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True)
def options(
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the traceback when a method fails.")
    ] = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    no_fast_paths: Annotated[
        bool,
        typer.Option("--no-fast-paths", help="Use only plain PyTorch. The same as AWE_SPEC_FAST_PATHS=off."),
    ] = False,
) -> None:
    """Adapt CLIP from few or no labels, reproducibly."""
    if version:
        print(awe_spec.__version__)
        raise typer.Exit
    if no_fast_paths:
        os.environ["AWE_SPEC_FAST_PATHS"] = "off"
    log = logging.getLogger("awe_spec")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def _reuse_freed_memory() -> None:
    """By default glibc returns each step's activations to the system, and the next step faults them in."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, (1 << 31) - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def _skip_the_last_collection() -> None:
    """Searching torch's objects for garbage at exit takes a tenth of a short command."""
    # These are bound with nanobind, which would print every uncollected object as a leak.
    if not {"triton", "onnx"} & sys.modules.keys():
        gc.freeze()


def main() -> None:
    """Run the command line. A mistake ends in a message, not a traceback."""
    _reuse_freed_memory()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    gc.set_threshold(200_000)  # importing torch and planning make many objects and no garbage
    atexit.register(_skip_the_last_collection)
    try:
        app(prog_name="awe-spec")
    except AweSpecError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(
            f"error: {place}{error.strerror or error}. Check the folder's permissions and free space, then "
            "run again: finished work is kept."
        )
