"""Everything outside a spec that its plan depends on, opened in one place."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from awe_spec.core.workspace import Workspace
from awe_spec.data.splits import Splits
from awe_spec.inputs.backbones import open_backbone
from awe_spec.inputs.class_words import check_readable, open_class_words
from awe_spec.inputs.descriptions import Descriptions, open_descriptions
from awe_spec.inputs.pinned_datasets import open_datasets
from awe_spec.models.device import Precision
from awe_spec.models.features import FeatureSource
from awe_spec.spec.fields import Spec
from awe_spec.spec.selection import Selection


@dataclass(frozen=True)
class Inputs:
    """The opened inputs of a spec or of a slice of it, each under its name in the spec."""

    spec: Spec
    only: Selection
    device: torch.device
    datasets: Mapping[str, Splits]
    backbones: Mapping[str, FeatureSource]
    descriptions: Mapping[str, Descriptions | None]
    """By dataset, if a method reads them. None where they have not been fetched."""
    class_words: Mapping[str, Mapping[str, str]]
    """By dataset, what each class is called in prompts."""


def open_inputs(
    spec: Spec,
    workspace: Workspace,
    device: torch.device,
    only: Selection | None = None,
    *,
    fetch: bool,
    datasets: Mapping[str, Splits] | None = None,
    precisions: Mapping[str, Precision] | None = None,
) -> Inputs:
    """With `fetch`, missing data and weights are downloaded and manifests are written.

    Without it, what is missing gets a stand-in that can be counted but not run. `datasets` has those
    that are already open, and `precisions` overrules what this device would choose for a backbone.
    """
    (only := only or Selection()).check(spec)
    chosen = only.datasets_of(spec)
    opened = datasets or open_datasets(
        spec.sets_of(chosen, only.entries_of(spec)), spec, workspace, commit=fetch
    )
    backbones = {
        name: open_backbone(
            name,
            spec.base,
            workspace,
            device,
            (precisions or {}).get(name, spec.protocol.precision),
            fetch=fetch,
        )
        for name in only.backbones_of(spec)
    }
    readers = [entry.name for entry in only.entries_of(spec) if entry.class_text != "prompts"]
    descriptions = {
        each.name: open_descriptions(each, opened[each.name], readers[0], spec, workspace, fetch)
        for dataset in (chosen if readers else ())
        for each in (dataset, *spec.targets_of(dataset))
    }
    named = [each for each in spec.named_sets if each.name in opened]
    words = {each.name: open_class_words(each, opened[each.name], spec) for each in named}
    for each in named if fetch else ():
        check_readable(each, words[each.name], [source.backbone for source in backbones.values()], spec)
    return Inputs(spec, only, device, opened, backbones, descriptions, words)
