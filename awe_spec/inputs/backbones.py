"""Opening the backbones that a spec names."""

from dataclasses import asdict, replace
from pathlib import Path

import torch

from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.models.backbone import Backbone
from awe_spec.models.encoders.families import choose_precision
from awe_spec.models.features import FeatureSource
from awe_spec.models.weights import Weights, builtin_configs, find_weights, split_name


def open_backbone(
    name: str, base: Path, workspace: Workspace, device: torch.device, precision: str, *, fetch: bool
) -> FeatureSource:
    """No model is loaded yet. Without `fetch`, weights not seen before get a stand-in with no path.

    A local file's path starts at `base`. `precision` may be `auto`.
    """
    weights = find_weights(name, base, workspace.cache / "backbones", download=fetch)
    if weights is None and (weights := _from_bundles(name, workspace)) is None:
        config = builtin_configs().get(split_name(name)[0])
        weights = Weights(name, read_json(config) if config else {}, {}, path="", sha256=name)
    backbone = Backbone(weights, device, choose_precision(precision, weights.config, device))
    return FeatureSource(backbone, workspace.features)


def note_in_bundle(name: str, weights: Weights, bundle: Path) -> None:
    """So that `plan` in another clone knows the tasks' keys before it has the weights."""
    write_note(bundle / _note_name(name), asdict(replace(weights, architecture=name, path="")))


def _from_bundles(name: str, workspace: Workspace) -> Weights | None:
    notes = map(read_note, sorted(workspace.bundles.glob(f"*/{_note_name(name)}")))
    return next((Weights(**note) for note in notes if note), None)


def _note_name(name: str) -> str:
    return f"weights-{digest(name)[:16]}.json"
