"""`awe-spec fit`: a classifier from a folder of photos, with no spec and no validation set."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.images import ImageFile
from awe_spec.data.photos import labelled_photos, unlabelled_photos, without_held_out
from awe_spec.photos.classifier import FitOptions, FitOutcome, fit_photos
from awe_spec.photos.training import Trained
from awe_spec.serving.model_folder import check_destination, refuse_unrelated, save_model
from awe_spec.serving.origin import photo_marks
from awe_spec.tracking.mlflow_experiment import Experiment
from awe_spec.tracking.mlflow_store import writing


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
    key = digest([name, final.fit.key, scalars])[:16]
    if experiment.start(key, f"{outcome.method} {name}", {}, params, points):
        experiment.finish(key)
