"""`awe-spec fit`: a classifier from a folder of photos, with no spec and no validation set."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.class_names import class_words
from awe_spec.data.images import ImageFile
from awe_spec.data.photos import labelled_photos, photos_to_label, unlabelled_photos, without_held_out
from awe_spec.photos.choosing import FitOptions
from awe_spec.photos.classifier import FitOutcome, fit_photos
from awe_spec.photos.folds import NO_PHOTOS
from awe_spec.photos.review import Comparison
from awe_spec.photos.review_page import review_page
from awe_spec.photos.training import Trained
from awe_spec.serving.destination import check_destination, earlier_card, refuse_unrelated
from awe_spec.serving.model_folder import MODEL_FOLDER, save_model
from awe_spec.serving.origin import photo_marks
from awe_spec.tracking.mlflow_experiment import Experiment
from awe_spec.tracking.mlflow_store import writing


def fit(
    folder: str | Path,
    out: str | Path,
    workspace: Workspace | None = None,
    *,
    classes: Sequence[str] = (),
    class_names: str | Path | Mapping[str, str] | None = None,
    unlabelled: str | Path | None = None,
    options: FitOptions | None = None,
    track: bool = True,
    replace: bool = False,
) -> FitOutcome:
    """Train on class folders or a CSV file, or with `classes` on unlabelled images, and write a model folder.

    `class_names` gives the words for classes that are numbers or codes. `unlabelled` is a folder of further
    photos, to learn from and to pick the next to label from. `out` may hold an earlier model of these
    photos, or with `replace` any model.
    """
    workspace, options, folder, out = (
        workspace or Workspace(),
        options or FitOptions(),
        Path(folder),
        Path(out),
    )
    check_destination(out, MODEL_FOLDER)
    if classes and unlabelled:
        raise DataError(
            f"With --classes, {folder} is itself unlabelled. Leave out one of --classes and --unlabelled."
        )
    test = pool = NO_PHOTOS
    if classes:
        names, pool = unlabelled_photos(folder, classes, workspace.cache)
        by_class: list[list[ImageFile]] = [[] for _ in names]
    else:
        names, by_class, test = labelled_photos(folder, workspace.cache)
    words, labelled = class_words(names, class_names), list(chain(*by_class, test.files))
    if not replace:
        refuse_unrelated(out, names, photo_marks(labelled or pool.files))
    if unlabelled:
        pool = photos_to_label(Path(unlabelled), labelled, workspace.cache)
    with workspace.in_use():
        if len(test):
            by_class = without_held_out(names, by_class, test, workspace.cache)
        if track:
            with writing(workspace):
                experiment = Experiment("fit", workspace)
        outcome, final = fit_photos(words, by_class, options, workspace, test, pool)
        earlier = Comparison.of(earlier_card(out), outcome.classifier.provenance)
        outcome = dataclasses.replace(outcome, review=dataclasses.replace(outcome.review, earlier=earlier))
        save_model(outcome.classifier, out, workspace, replace=replace, review=review_page(outcome))
        if track:
            with writing(workspace):
                _log(experiment, outcome, final, folder.resolve().name)
    return outcome


def _log(experiment: Experiment, outcome: FitOutcome, final: Trained, name: str) -> None:
    classifier, found = outcome.classifier, outcome.assessment
    scalars = final.metrics | {"alpha": classifier.alpha, "temperature": classifier.temperature}
    if found:
        scalars |= {
            "accuracy": found.accuracy,
            "balanced_accuracy": found.balanced_accuracy,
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
    key = digest([name, final.fit.key, scalars])[:16]
    if experiment.start(key, f"{outcome.method} {name}", {}, params, points):
        experiment.finish(key)
