"""Fitting a classifier on some photos, and judging it on held-out ones."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import torch

from awe_spec.core.units import duration_text
from awe_spec.core.workspace import Workspace
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import ImageSet
from awe_spec.data.images import ImageFile
from awe_spec.methods.given import Images
from awe_spec.methods.predictor import Predictor
from awe_spec.models.device import choose_device
from awe_spec.models.familiarity import MOST_PHOTOS, Familiarity
from awe_spec.models.features import FeatureSource
from awe_spec.photos.choosing import FitOptions, choose_trainings
from awe_spec.photos.folds import NO_PHOTOS, SEED, Photos, held_out_folds
from awe_spec.photos.picks import MOST_CANDIDATES, pick, picks_for
from awe_spec.photos.review import Guess, HeldOut, Review, mistakes_in, suspects_among, weak_classes
from awe_spec.photos.training import PhotoTraining, Trained
from awe_spec.runtime.environment import environment
from awe_spec.serving.assessment import Assessment, best_temperature
from awe_spec.serving.origin import held_out_marks, photo_marks

log = logging.getLogger(__name__)

_FOLDS = 4


@dataclass(frozen=True)
class FitOutcome:
    """What `fit` made, and how well it did on held-out photos."""

    classifier: Predictor
    method: str
    assessment: Assessment | None
    """None without labels, or when no class has a photo to spare."""
    review: Review


def fit_photos(
    words: Mapping[str, str],
    by_class: Sequence[Sequence[ImageFile]],
    options: FitOptions,
    workspace: Workspace,
    test: ImageSet = NO_PHOTOS,
    pool: ImageSet = NO_PHOTOS,
) -> tuple[FitOutcome, Trained]:
    """`words` has each class, with what prompts call it. `pool` is unlabelled photos.

    Accuracy is that on the ready-made `test` set, or with none on folds.
    """
    classes, device = list(words), choose_device(options.device)
    labelled = list(chain(*by_class))
    copies = copy_groups(labelled, workspace.cache)
    if extra := len(copies) - len(set(copies.values())):
        log.info("Photos that look like copies of others are held out together with them: %d here.", extra)
    # Side by side, so that a method that halves its photos to check itself seldom parts them.
    by_class = [sorted(files, key=lambda file: copies[file.sha256]) for files in by_class]
    whole, folds = (
        Photos("photos", classes, by_class, test, pool),
        held_out_folds(classes, by_class, _FOLDS, copies, pool),
    )
    training, ours, zero_shot = _best(
        choose_trainings(whole, folds, words, options, workspace, device), options.progress
    )
    final, source = ours[0], training.source
    if final.metrics.get("trust") == 0 and not whole.depth:
        log.warning(
            "These images show too little to learn from, so the model is zero-shot. Add more of each class."
        )
    assessment, temperature, review, marks = _judged(ours, zero_shot, workspace)
    provenance = (
        {
            "backbone": training.backbone,
            "method": training.entry.dump(),
            "prompts": list(training.templates),
            "class_names": {name: said for name, said in words.items() if said != name},
            "photos": dict(zip(classes, whole.class_sizes, strict=True)) if whole.depth else len(pool),
            "training": final.fit.key,
            "metrics": final.metrics,
            "assessment": assessment and asdict(assessment),
            "environment": environment(device),
        }
        | photo_marks([*labelled, *test.files] or pool.files)
        | marks
    )
    # The first of every class come first, so a rare class keeps all of its photos.
    known = (whole.shots(SEED, whole.depth) if whole.depth else pool).first(MOST_PHOTOS).files
    features = Images(known, source).features().cpu()
    groups = copies or copy_groups(known, workspace.cache)
    numbers = torch.tensor([int(groups[file.sha256][:15], 16) for file in known])
    classifier = replace(
        final.predictor,
        classes=classes,
        provenance=provenance,
        temperature=temperature,
        familiarity=Familiarity.of(features, numbers),
    )
    if whole.depth and len(pool):
        review = replace(review, to_label=_to_label(classifier, source, pool, features))
    return FitOutcome(classifier, training.entry.name, assessment, review), final


def _best(
    trainings: Sequence[PhotoTraining], progress: bool
) -> tuple[PhotoTraining, list[Trained], list[Trained]]:
    """Run each, and keep the first that does best on the folds. A ready-made test set has no say."""
    runs = []
    for training in trainings:
        log.info(
            "Fitting %s with %s on %s, about %s",
            *(
                training.entry.name,
                training.backbone,
                training.source.backbone.device,
                duration_text(training.seconds()),
            ),
        )
        runs.append((training, *training.run(progress)))
    if len(runs) == 1:
        return runs[0]
    shared_folds, correct = slice(1, min(len(ours) for _, ours, _ in runs)), []
    for training, ours, _ in runs:
        _, labels, logits = HeldOut.joined([each.held_out() for each in ours[shared_folds]])
        correct.append(int((logits.argmax(-1) == labels).sum()))
        log.info("%s gets %d of %d held-out photos right.", training.entry.name, correct[-1], len(labels))
    log.info("The better is kept. These photos chose it, so its accuracy on them is a little flattering.")
    return runs[correct.index(max(correct))]


def _judged(
    ours: Sequence[Trained], zero_shot: Sequence[Trained], workspace: Workspace
) -> tuple[Assessment | None, float, Review, dict[str, Any]]:
    """The assessment, the temperature, the review, and the marks by which a later fit compares itself."""
    if not (tested := [place for place, each in enumerate(ours) if len(each.photos.test)]):
        return None, 1.0, Review(), {}
    whole, answers = ours[0].photos, {place: ours[place].held_out() for place in tested}
    # Beside a ready-made test set, the folds serve only to check the training photos' labels.
    scored = [0] if len(whole.test) else tested
    held_out = HeldOut.joined([answers[place] for place in scored])
    files, labels, logits = held_out
    baseline = torch.cat([zero_shot[place].held_out().logits for place in scored])
    repeats = len(files) - len(set(copy_groups(files, workspace.cache).values()))
    assessment = Assessment.of(logits, baseline, labels, whole.classes, repeats, whole.class_sizes)
    temperature = best_temperature(logits, labels)
    mistakes = mistakes_in(held_out, whole.classes, temperature)
    unscored = (answers[place] for place in tested if place not in scored)
    others = [each for part in unscored for each in mistakes_in(part, whole.classes, temperature)]
    review = Review(mistakes, suspects_among([*mistakes, *others]), weak_classes(assessment))
    return assessment, temperature, review, held_out_marks(files, {each.file for each in mistakes})


def _to_label(
    classifier: Predictor, source: FeatureSource, pool: ImageSet, labelled: torch.Tensor
) -> list[Guess]:
    files = pool.first(
        MOST_CANDIDATES
    ).files  # they are in the order of their hashes, so this is a fair sample
    probabilities = (classifier.logits(files, source) / classifier.temperature).softmax(-1)
    rows = pick(
        Images(files, source).features().cpu(), probabilities, labelled, picks_for(len(classifier.classes))
    )
    return [
        Guess(
            files[row], classifier.classes[int(probabilities[row].argmax())], float(probabilities[row].max())
        )
        for row in rows
    ]
