"""`awe-spec fit`: a classifier from a folder of photos, with no spec and no validation set."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from awe_spec.core.errors import SpecError
from awe_spec.core.hashing import digest
from awe_spec.core.units import duration_text
from awe_spec.core.workspace import Workspace
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.data.photos import labelled_photos, unlabelled_photos, without_held_out
from awe_spec.execution.environment import environment
from awe_spec.execution.folds import Photos, held_out_folds
from awe_spec.execution.photo_training import PhotoTraining, Trained
from awe_spec.methods.label_free.transductive import LabelsThePool
from awe_spec.models.device import choose_device
from awe_spec.serving.assessment import Assessment, best_temperature
from awe_spec.serving.classifier import Classifier
from awe_spec.serving.model_folder import check_destination, refuse_unrelated, save_model
from awe_spec.serving.origin import photo_marks
from awe_spec.tracking.mlflow_experiment import Experiment
from awe_spec.tracking.mlflow_store import writing

log = logging.getLogger(__name__)

DEFAULT_BACKBONE = "ViT-B-32/openai"
_FOLDS, _GPU_SECONDS, _PASSES, _MIN_STEPS, _BATCH = 4, 300, 12, 60, 32


@dataclass(frozen=True)
class FitOutcome:
    classifier: Classifier
    method: str
    assessment: Assessment | None
    """None without labels, or when no class has a photo to spare."""


@dataclass(frozen=True)
class FitOptions:
    backbone: str = DEFAULT_BACKBONE
    prompts: Sequence[str] = ()
    method: str | dict[str, Any] | None = None
    """As in a spec. By default it is chosen to suit the device and the time."""
    minutes: float | None = None
    """Fine-tune if that is estimated to fit. By default 5 on CUDA, and elsewhere none."""
    device: str = "auto"
    progress: bool = True


def fit(
    folder: str | Path,
    out: str | Path,
    workspace: Workspace | None = None,
    *,
    classes: Sequence[str] = (),
    options: FitOptions | None = None,
    track: bool = True,
    replace: bool = False,
) -> FitOutcome:
    """Train on class folders, or with `classes` on unlabelled images, and write a model folder.

    `out` may hold an earlier model of these photos, or with `replace` any model.
    """
    workspace, options, folder = workspace or Workspace(), options or FitOptions(), Path(folder)
    check_destination(Path(out))
    if classes:
        names, test = unlabelled_photos(folder, classes, workspace.cache)
        by_class: list[list[ImageFile]] = [[] for _ in names]
    else:
        names, by_class, test = labelled_photos(folder, workspace.cache)
    if not replace:
        refuse_unrelated(Path(out), names, photo_marks(chain(*by_class, test.files)))
    with workspace.in_use():
        if len(test) and not classes:
            by_class = without_held_out(names, by_class, test, workspace.cache)
        if track:
            with writing(workspace):
                experiment = Experiment("fit", workspace)
        outcome, final = fit_photos(names, by_class, test, options, workspace)
        save_model(outcome.classifier, Path(out), workspace, replace=replace)
        if track:
            with writing(workspace):
                _log(experiment, outcome, final, folder.resolve().name)
    return outcome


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
    if whole.depth and (scored := [index for index, each in enumerate(ours) if len(each.cell.dataset.test)]):
        logits, baseline = (
            torch.cat([fits[index].held_out_logits() for index in scored]) for fits in (ours, zero_shot)
        )
        labels = torch.tensor([label for index in scored for label in ours[index].cell.dataset.test.labels])
        held_out = [file for index in scored for file in ours[index].cell.dataset.test.files]
        pictures = len(set(copy_groups(held_out, workspace.cache).values()))
        assessment, temperature = (
            Assessment.of(logits, baseline, labels, classes, copies=len(held_out) - pictures),
            best_temperature(logits, labels),
        )
    if final.metrics.get("trust") == 0:
        log.warning(
            "These images show too little to learn from, so the model is zero-shot. Add more of each class."
        )
    task = final.cell.score.fit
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
    classifier = Classifier(
        task.source.backbone, task.method, final.state, final.alpha, classes, provenance, temperature
    )
    return FitOutcome(classifier, training.entry.name, assessment), final


def _choose(
    whole: Photos, folds: list[Photos], options: FitOptions, workspace: Workspace, device: torch.device
) -> PhotoTraining:
    def planned(method: Any, folds: list[Photos]) -> PhotoTraining:
        try:
            training = PhotoTraining(
                [whole, *folds], method, options.backbone, options.prompts, workspace, device
            )
        except ValidationError as cause:
            error = cause.errors()[0]
            raise SpecError(
                f"{next((part for part in error['loc'][::-1] if isinstance(part, str)), 'options')}: "
                f"{error['msg'].removeprefix('Value error, ')}"
            ) from None
        if not training.entry.method.declared() <= ({"shots"} if whole.depth else {"unlabelled"}):
            raise SpecError(
                f"{training.entry.name} does not learn from {'labelled' if whole.depth else 'unlabelled'} "
                "photos alone. Choose another method."
            )
        if isinstance(training.entry.method, LabelsThePool):
            raise SpecError(
                f"{training.entry.name} only labels the images that it is given, and makes no model. "
                "Choose another method."
            )
        return training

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


def _log(experiment: Experiment, outcome: FitOutcome, final: Trained, name: str) -> None:
    classifier, found = outcome.classifier, outcome.assessment
    scalars = final.metrics | {"alpha": classifier.alpha, "temperature": classifier.temperature}
    if found:
        scalars |= {
            "accuracy": found.accuracy,
            "accuracy_low": found.interval[0],
            "accuracy_high": found.interval[1],
            "zero_shot_accuracy": found.zero_shot_accuracy,
        }
    points = [
        *((metric, value, 0) for metric, value in scalars.items()),
        *(("train_loss", loss, int(step)) for step, loss in final.losses),
    ]
    params = classifier.provenance["method"] | {
        "dataset": name,
        "backbone": classifier.provenance["backbone"],
        "classes": len(classifier.classes),
    }
    key = digest([name, final.cell.score.fit.key, scalars])[:16]
    if experiment.start(key, f"{outcome.method} {name}", {}, params, points):
        experiment.finish(key)
