"""The commands that make a model folder and use it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import awe_spec
from awe_spec.cli.options import Device, Plugins, Track
from awe_spec.core.errors import first_few
from awe_spec.models.backbone_names import DEFAULT_BACKBONE

if TYPE_CHECKING:
    from awe_spec.photos.classifier import FitOutcome

commands = typer.Typer()

_LINES_SHOWN = 5

Out = Annotated[Path, typer.Option(help="The model folder to write.", show_default=False)]
Replace = Annotated[bool, typer.Option("--replace", help="Replace an unrelated model in that folder.")]


@commands.command()
def fit(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="PHOTOS",
            help="Class folders, a CSV file of paths and labels, or with --classes any images.",
        ),
    ],
    out: Out,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Class names, to learn without labels.")
    ] = None,
    class_names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file with the words for each folder or label.")
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="More photos, to learn from and to label next.")
    ] = None,
    prompts: Annotated[
        list[str] | None, typer.Option("--prompt", help="Such as 'a photo of a {}, a type of bird.'")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Time to spend on a more accurate model.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="In place of the automatic choice.")] = None,
    backbone: Annotated[str, typer.Option(help="The pretrained model.")] = DEFAULT_BACKBONE,
    device: Device = "auto",
    track: Track = True,
    replace: Replace = False,
    plugins: Plugins = None,
) -> None:
    """Make a classifier from a folder of photos."""
    options = awe_spec.FitOptions(backbone, prompts or (), method, minutes, device)
    outcome = awe_spec.fit(
        folder,
        out,
        classes=classes or (),
        class_names=class_names,
        unlabelled=unlabelled,
        options=options,
        track=track,
        replace=replace,
    )
    _print_summary(outcome)
    print(f"Review: {out / 'review.html'}")
    print(f"Model: {out}")


def _print_summary(outcome: FitOutcome) -> None:
    kind = "fine-tuned" if outcome.classifier.method.changes_tower else "frozen features"
    names = outcome.classifier.classes
    print(f"Method: {outcome.method} ({kind}), {len(names)} classes: {first_few(names)}")
    if found := outcome.assessment:
        low, high = found.interval
        print(
            f"Held-out accuracy: {found.accuracy:.1f}% (95% interval {low:.1f} to {high:.1f}, "
            f"{found.photos} photos)"
        )
        print(f"Mean over classes: {found.balanced_accuracy:.1f}%")
        print(f"Gain over the class names alone: {found.accuracy - found.zero_shot_accuracy:+.1f} points")
        for true, guess, times in found.confusions:
            print(f"  {true} taken for {guess}: {times}")
    else:
        print(
            "No labelled photo could be held out, so there is no accuracy estimate and confidence is not "
            "calibrated."
        )
    review = outcome.review
    if earlier := review.earlier:
        paired = (
            f". On {earlier.shared} of the same photos, {earlier.fixed} are now right and {earlier.broken} "
            f"now wrong: {earlier.verdict}"
        )
        print(f"The model that it replaces: {earlier.accuracy:.1f}%{paired if earlier.shared else ''}")
    lists = {
        "Need more photos": [
            f"{each.name} (has {each.photos}" + (f", {each.accuracy:.0f}% right)" if each.held_out else ")")
            for each in review.weak_classes
        ],
        "Labels to check": [f"{each.file.path} (looks like {each.guess})" for each in review.suspects],
        "Label next": [each.file.path for each in review.to_label],
    }
    for title, items in lists.items():
        if items:
            more = [f"and {len(items) - _LINES_SHOWN} more"] if items[_LINES_SHOWN:] else []
            print(f"{title}:", *items[:_LINES_SHOWN], *more, sep="\n  ")


@commands.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A folder that fit or export wrote.")],
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders of them.")],
    kind: Annotated[Literal["csv", "json"], typer.Option("--format")] = "csv",
    top_k: Annotated[int, typer.Option(min=1, help="Rows for each image.")] = 1,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also copy each image to its class's folder here.")
    ] = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Classify images. Exits 1 if any could not be read."""
    from awe_spec.results.rows import csv_text

    stream, columns = (
        awe_spec.predict(model, paths, top_k=top_k, device=device, sort_into=sort_into),
        ("path", "label", "confidence", "unfamiliar"),
    )
    print(csv_text([columns]) if kind == "csv" else "[", end="")
    unread, separator = 0, "\n"
    for each in stream:
        if each.error:
            unread += 1
            print(f"error: {each.error}", file=sys.stderr)
        for row in (
            (each.path, label, round(confidence, 4), each.unfamiliar) for label, confidence in each.guesses
        ):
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
    model: Annotated[
        str, typer.Argument(metavar="MODEL_OR_RUN_ID", help="A model folder, or a result's id.")
    ],
    out: Out,
    kind: Annotated[Literal["awe-spec", "onnx", "open-clip"], typer.Option("--format")] = "awe-spec",
    replace: Replace = False,
    plugins: Plugins = None,
) -> None:
    """Write a model as a self-contained folder, for awe-spec, ONNX Runtime or open_clip."""
    print(f"Model: {awe_spec.export(model, out, format=kind, replace=replace)}")
