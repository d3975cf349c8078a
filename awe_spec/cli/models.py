"""The commands that make a model folder and use it."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import awe_spec
from awe_spec.cli.options import Device, Plugins, Track
from awe_spec.core.errors import first_few

commands = typer.Typer()

Out = Annotated[Path, typer.Option(help="The model folder to write.", show_default=False)]
Replace = Annotated[bool, typer.Option("--replace", help="Replace an unrelated model in that folder.")]


@commands.command()
def fit(
    folder: Annotated[Path, typer.Argument(help="One folder per class, or with --classes any images.")],
    out: Out,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Class names, to learn without labels.")
    ] = None,
    prompts: Annotated[
        list[str] | None, typer.Option("--prompt", help="Such as 'a photo of a {}, a type of bird.'")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Fine-tune if it fits in this time.")] = None,
    method: Annotated[str | None, typer.Option(help="In place of the automatic choice.")] = None,
    backbone: str = "ViT-B-32/openai",
    device: Device = "auto",
    track: Track = True,
    replace: Replace = False,
    plugins: Plugins = None,
) -> None:
    """Make a classifier from a folder of photos."""
    options = awe_spec.FitOptions(backbone, prompts or (), method, minutes, device)
    outcome = awe_spec.fit(folder, out, classes=classes or (), options=options, track=track, replace=replace)
    kind = "fine-tuned" if outcome.classifier.method.changes_tower else "frozen features"
    names = outcome.classifier.classes
    print(f"Method: {outcome.method} ({kind}), {len(names)} classes: {first_few(names)}")
    if found := outcome.assessment:
        low, high = found.interval
        print(
            f"Held-out accuracy: {found.accuracy:.1f}% (95% interval {low:.1f} to {high:.1f}, "
            f"{found.photos} photos)"
        )
        print(f"Gain over zero-shot: {found.accuracy - found.zero_shot_accuracy:+.1f} points")
        for true, guess, times in found.confusions:
            print(f"  {true} taken for {guess}: {times}")
    else:
        print(
            "No labelled photo could be held out, so there is no accuracy estimate and confidence is not "
            "calibrated."
        )
    print(f"Model: {out}")


@commands.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A folder that fit or export wrote.")],
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders of them.")],
    kind: Annotated[Literal["csv", "json"], typer.Option("--format")] = "csv",
    top_k: Annotated[int, typer.Option(min=1, help="Rows for each image.")] = 1,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Classify images. Exits 1 if any could not be read."""
    from awe_spec.results.rows import csv_text

    stream, columns = (
        awe_spec.predict(model, paths, top_k=top_k, device=device),
        ("path", "label", "confidence"),
    )
    print(csv_text([columns]) if kind == "csv" else "[", end="")
    unread, separator = 0, "\n"
    for each in stream:
        if each.error:
            unread += 1
            print(f"error: {each.error}", file=sys.stderr)
        for row in ((each.path, label, round(confidence, 4)) for label, confidence in each.guesses):
            print(
                csv_text([row])
                if kind == "csv"
                else separator + json.dumps(dict(zip(columns, row, strict=True))),
                end="",
                flush=True,
            )
            separator = ",\n"
    print("" if kind == "csv" else "\n]\n", end="")
    sys.exit(1 if unread else 0)


@commands.command()
def export(
    run_id: str,
    out: Out,
    replace: Replace = False,
    plugins: Plugins = None,
) -> None:
    """Write a result's model as a self-contained folder."""
    print(f"Model: {awe_spec.export(run_id, out, replace=replace)}")
