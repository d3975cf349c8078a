"""Choosing the method and the backbone that suit some photos, the device and the time."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from awe_spec.core.errors import DataError, SpecError, first_few
from awe_spec.core.settings import as_list
from awe_spec.core.workspace import Workspace
from awe_spec.data.text import DEFAULT_PROMPTS, check_prompt
from awe_spec.inputs.backbones import open_backbone
from awe_spec.inputs.class_words import unreadable_names
from awe_spec.models.backbone_names import DEFAULT_BACKBONE, FOLDER_PREFIX, check_name, model_names
from awe_spec.models.features import FeatureSource
from awe_spec.photos.folds import Photos
from awe_spec.photos.training import PhotoTraining
from awe_spec.planning.class_texts import templates_for
from awe_spec.spec.method_entry import MethodEntry, parse_method

log = logging.getLogger(__name__)

_GPU_SECONDS, _PASSES, _MIN_STEPS, _BATCH = 300, 12, 60, 32
LARGER_BACKBONE = "ViT-B-16-SigLIP2/webli+dinov2-small"


@dataclass(frozen=True)
class FitOptions:
    """The choices that `fit` would otherwise make by itself."""

    backbone: str = DEFAULT_BACKBONE
    prompts: Sequence[str] = ()
    method: str | dict[str, Any] | None = None
    """As in a spec. By default it is chosen to suit the device and the time."""
    minutes: float | None = None
    """For a larger backbone, and for trying fine-tuning. By default 5 on CUDA, and elsewhere none."""
    device: str = "auto"
    progress: bool = True


def choose_trainings(
    whole: Photos,
    folds: list[Photos],
    words: Mapping[str, str],
    options: FitOptions,
    workspace: Workspace,
    device: torch.device,
) -> list[PhotoTraining]:
    """One to run, or with time to spare two, of which the better is kept. `words` name the classes."""
    prompts = as_list(options.prompts or ())
    backbone = FOLDER_PREFIX + options.backbone if Path(options.backbone).is_dir() else options.backbone
    check_name(backbone)

    @cache
    def opened(name: str, fetch: bool) -> FeatureSource:
        return open_backbone(name, Path.cwd(), workspace, device, "auto", fetch=fetch)

    def planned(method: Any, folds: list[Photos], backbone: str, fetch: bool = True) -> PhotoTraining:
        entry, (first, *others) = _usable_entry(method, prompts, whole), model_names(backbone)
        name = first if others and not entry.method.takes_joined_encoders else backbone
        if len(whole.test) and options.method and entry.method.needs_pixels():
            folds = []  # they would only serve to check labels, at several times the cost
        templates = templates_for(entry, prompts, DEFAULT_PROMPTS)
        return PhotoTraining([whole, *folds], entry, name, opened(name, fetch), templates, words, workspace)

    usual = "frolic-plus" if not whole.depth else "gda-pool" if len(whole.pool) else "gda-plus"
    budget = _GPU_SECONDS * (device.type == "cuda") if options.minutes is None else 60 * options.minutes
    budget = 0 if options.method else budget
    # A larger backbone is the surer gain, so it has the first claim on the time.
    larger = (
        budget
        and backbone == DEFAULT_BACKBONE
        and planned(usual, folds, LARGER_BACKBONE, False).seconds() <= budget
    )
    training = planned(options.method or usual, folds, LARGER_BACKBONE if larger else backbone)
    if unreadable := unreadable_names(words.values(), training.source.backbone, bool(prompts)):
        problem = f"The model cannot read the class names {first_few(unreadable)}"
        remedy = "Give each in English words, with --class-names FILE."
        if "shots" not in training.entry.method.declared():
            raise DataError(f"{problem}, and without labels it has nothing else to go by. {remedy}")
        log.info("%s, so it learns those classes from their photos alone. %s", problem, remedy)
    # Fine-tuning starts from the classifier that the names give, and must prove itself on a fold.
    if budget and folds and not unreadable:
        steps = max(_MIN_STEPS, _PASSES * sum(whole.class_sizes) // _BATCH)
        for kept in (folds, folds[:1]):
            tuning = planned(
                {"method": "calibrated-ft", "steps": steps, "batch_size": _BATCH}, kept, backbone
            )
            if training.seconds() + tuning.seconds() <= budget:
                return [training, tuning]
    return [training]


def _usable_entry(method: Any, prompts: Sequence[str], photos: Photos) -> MethodEntry:
    try:
        list(map(check_prompt, prompts))
        entry = parse_method(method)
    except ValidationError as cause:
        error = cause.errors()[0]
        place = next((part for part in error["loc"][::-1] if isinstance(part, str)), "method")
        raise SpecError(f"{place}: {error['msg'].removeprefix('Value error, ')}") from None
    except ValueError as cause:
        raise SpecError(f"{cause}.") from None
    uses, labelled = entry.method.declared(), bool(photos.depth)
    if labelled and uses == {"shots", "unlabelled"} and not len(photos.pool):
        raise SpecError(
            f"{entry.name} also learns from unlabelled photos. Name them with --unlabelled FOLDER."
        )
    allowed = [set(), {"shots"}, {"shots", "unlabelled"}] if labelled else [set(), {"unlabelled"}]
    if uses not in allowed or entry.class_text != "prompts":
        kind = "labelled" if labelled else "unlabelled"
        raise SpecError(f"{entry.name} does not learn from {kind} photos alone. Choose another method.")
    if not entry.method.classifies_new_images:
        raise SpecError(
            f"{entry.name} only labels the images that it is given, and makes no model. "
            "Choose another method."
        )
    if prompts and not entry.method.reads_class_vectors:
        raise SpecError(f"--prompt has no effect on {entry.name}, which builds its own prompt. Remove it.")
    return entry
