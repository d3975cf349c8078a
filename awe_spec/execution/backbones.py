"""Opening the backbones that a spec names."""

import torch

from awe_spec.core.files import read_json
from awe_spec.core.workspace import Workspace
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import Precision, choose_precision
from awe_spec.models.features import FeatureSource
from awe_spec.models.weights import Weights, builtin_configs, find_weights, split_name
from awe_spec.spec.fields import Spec


def open_backbone(
    name: str,
    spec: Spec,
    workspace: Workspace,
    device: torch.device,
    *,
    fetch: bool,
    precision: Precision | None = None,
) -> FeatureSource:
    """No model is loaded yet. Without `fetch`, weights not seen before get a stand-in with no path."""
    weights = find_weights(name, spec.base, workspace.cache / "backbones", download=fetch)
    if weights is None:
        config = builtin_configs().get(split_name(name)[0])
        weights = Weights(name, read_json(config) if config else {}, {}, path="", sha256=name)
    precision = precision or choose_precision(spec.protocol.precision, weights.config, device)
    return FeatureSource(Backbone(weights, device, precision), workspace.cache / "features")
