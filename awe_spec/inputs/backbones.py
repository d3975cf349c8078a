"""Opening the backbones that a spec names."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

import torch

from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.models.backbone import Backbone, backbone_of
from awe_spec.models.backbone_names import (
    TIMM_PREFIX,
    builtin_configs,
    check_name,
    is_timm,
    local_path,
    model_names,
    split_name,
)
from awe_spec.models.downloads import downloads_for
from awe_spec.models.features import FeatureSource
from awe_spec.models.weights import Weights, find_weights

log = logging.getLogger(__name__)


def open_backbone(
    name: str, base: Path, workspace: Workspace, device: torch.device, precision: str, *, fetch: bool
) -> FeatureSource:
    """No model is loaded yet. Without `fetch`, weights not seen before get a stand-in with no path.

    A local file's path starts at `base`. `precision` may be `auto`.
    """
    check_name(name)
    if fetch and (
        downloads := downloads_for(each for each in model_names(name) if _is_unseen(each, workspace))
    ):
        log.info("Downloading weights: %s", ", ".join(map(str, downloads)))
    models = [_weights_of(each, base, workspace, fetch) for each in model_names(name)]
    return FeatureSource(backbone_of(models, device, precision), workspace.features)


def _is_unseen(name: str, workspace: Workspace) -> bool:
    return not (local_path(name) or find_weights(name, Path(), workspace.cache / "backbones", download=False))


def _weights_of(name: str, base: Path, workspace: Workspace, fetch: bool) -> Weights:
    found = find_weights(name, base, workspace.cache / "backbones", download=fetch)
    if found := found or _from_bundles(name, workspace):
        return found
    architecture = split_name(name)[0]
    if is_timm(architecture):
        config = {"vision_cfg": {"timm_model_name": architecture.removeprefix(TIMM_PREFIX)}}
    else:
        config = read_json(path) if (path := builtin_configs().get(architecture)) else {}
    return Weights(name, config, {}, path="", sha256=name)


def note_in_bundle(name: str, backbone: Backbone, bundle: Path) -> None:
    """So that `plan` in another clone knows the tasks' keys before it has the weights."""
    for each, part in zip(model_names(name), backbone.parts, strict=True):
        write_note(bundle / _note_name(each), asdict(replace(part.weights, architecture=each, path="")))


def _from_bundles(name: str, workspace: Workspace) -> Weights | None:
    notes = map(read_note, sorted(workspace.bundles.glob(f"*/{_note_name(name)}")))
    return next((Weights(**note) for note in notes if note), None)


def _note_name(name: str) -> str:
    return f"weights-{digest(name)[:16]}.json"
