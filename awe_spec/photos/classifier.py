"""Choosing a method for some photos, fitting it, and estimating its accuracy on held-out ones."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from awe_spec.core.errors import SpecError
from awe_spec.core.settings import as_list
from awe_spec.core.units import duration_text
from awe_spec.core.workspace import Workspace
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.data.text import DEFAULT_PROMPTS, check_prompt
from awe_spec.inputs.backbones import open_backbone
from awe_spec.methods.predictor import Predictor
from awe_spec.models.device import choose_device
from awe_spec.photos.folds import Photos, held_out_folds
from awe_spec.photos.training import PhotoTraining, Trained
from awe_spec.planning.class_texts import templates_for
from awe_spec.runtime.environment import environment
from awe_spec.serving.assessment import Assessment, best_temperature
from awe_spec.serving.origin import photo_marks
from awe_spec.spec.method_entry import MethodEntry, parse_method

log = logging.getLogger(__name__)

DEFAULT_BACKBONE = "ViT-B-32/openai"
_FOLDS, _GPU_SECONDS, _PASSES, _MIN_STEPS, _BATCH = 4, 300, 12, 60, 32


@dataclass(frozen=True)
class FitOutcome:
    """What `fit` made, and how well it did on held-out photos."""

    classifier: Predictor
    method: str
    assessment: Assessment | None
    """None without labels, or when no class has a photo to spare."""


@dataclass(frozen=True)
class FitOptions:
    """The choices that `fit` would otherwise make by itself."""

    backbone: str = DEFAULT_BACKBONE
    prompts: Sequence[str] = ()
    method: str | dict[str, Any] | None = None
    """As in a spec. By default it is chosen to suit the device and the time."""
    minutes: float | None = None
    """Fine-tune if that is estimated to fit. By default 5 on CUDA, and elsewhere none."""
    device: str = "auto"
    progress: bool = True


def fit_photos(
    classes: list[str],
    by_class: Sequence[Sequence[ImageFile]],
    test: ImageSet,
    options: FitOptions,
    workspace: Workspace,
) -> tuple[FitOutcome, Trained]:
    """`test` is a ready-made test set, or the pool if there are no labels. Otherwise folds are held out."""
    device, folds = choose_device(options.device), []
    if not len(test):
        copies = copy_groups(list(chain(*by_class)), workspace.cache)
        if extra := len(copies) - len(set(copies.values())):
            log.info("%d photos look like copies of others, and are held out together with them.", extra)
        # Side by side, so that a method that halves its photos to check itself seldom parts them.
        by_class = [sorted(files, key=lambda file: copies[file.sha256]) for files in by_class]
        folds = held_out_folds(classes, by_class, _FOLDS, copies)
    whole = Photos("photos", classes, by_class, test)
    training = _choose(whole, folds, options, workspace, device)
    log.info("Fitting %s on %s, about %s", training.entry.name, device, duration_text(training.seconds()))
    ours, zero_shot = training.run(options.progress)
    final, assessment, temperature = ours[0], None, 1.0
    if whole.depth and (scored := [index for index, each in enumerate(ours) if len(each.photos.test)]):
        logits, baseline = (
            torch.cat([fits[index].held_out_logits() for index in scored]) for fits in (ours, zero_shot)
        )
        labels = torch.tensor([label for index in scored for label in ours[index].photos.test.labels])
        held_out = [file for index in scored for file in ours[index].photos.test.files]
        pictures = len(set(copy_groups(held_out, workspace.cache).values()))
        assessment, temperature = (
            Assessment.of(logits, baseline, labels, classes, copies=len(held_out) - pictures),
            best_temperature(logits, labels),
        )
    if final.metrics.get("trust") == 0:
        log.warning(
            "These images show too little to learn from, so the model is zero-shot. Add more of each class."
        )
    task = final.fit
    provenance = {
        "backbone": options.backbone,
        "method": training.entry.dump(),
        "prompts": task.text.sentences[0],
        "photos": dict(zip(classes, whole.class_sizes, strict=True)) if whole.depth else len(test),
        "training": task.key,
        "metrics": final.metrics,
        "assessment": assessment and asdict(assessment),
        "environment": environment(device),
    } | photo_marks(chain(*by_class, test.files))
    classifier = replace(final.predictor, provenance=provenance, temperature=temperature)
    return FitOutcome(classifier, training.entry.name, assessment), final


def _choose(
    whole: Photos, folds: list[Photos], options: FitOptions, workspace: Workspace, device: torch.device
) -> PhotoTraining:
    source = open_backbone(options.backbone, Path.cwd(), workspace, device, "auto", fetch=True)

    def planned(method: Any, folds: list[Photos]) -> PhotoTraining:
        entry = _usable_entry(method, as_list(options.prompts or ()), labelled=bool(whole.depth))
        templates = templates_for(entry, as_list(options.prompts or ()), DEFAULT_PROMPTS)
        return PhotoTraining([whole, *folds], entry, options.backbone, source, templates, workspace)

    if options.method or not whole.depth:
        return planned(options.method or "frolic-plus", folds)
    budget = _GPU_SECONDS * (device.type == "cuda") if options.minutes is None else 60 * options.minutes
    if budget:
        steps = max(_MIN_STEPS, _PASSES * sum(whole.class_sizes) // _BATCH)
        for kept in (folds, folds[:1]):  # a rougher estimate is better than a weaker model
            if (
                training := planned({"method": "calibrated-ft", "steps": steps, "batch_size": _BATCH}, kept)
            ).seconds() <= budget:
                return training
    return planned("gda-plus", folds)


def _usable_entry(method: Any, prompts: Sequence[str], labelled: bool) -> MethodEntry:
    try:
        list(map(check_prompt, prompts))
        entry = parse_method(method)
    except ValidationError as cause:
        error = cause.errors()[0]
        place = next((part for part in error["loc"][::-1] if isinstance(part, str)), "method")
        raise SpecError(f"{place}: {error['msg'].removeprefix('Value error, ')}") from None
    except ValueError as cause:
        raise SpecError(f"{cause}.") from None
    if (
        not entry.method.declared() <= {"shots" if labelled else "unlabelled"}
        or entry.class_text != "prompts"
    ):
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
