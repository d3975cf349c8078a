"""How well `fit` advises: `python -m benchmarks.photos WORKSPACE`, with AWE_SPEC_DATA set.

It measures the photos to label next, the labels to check and the `unfamiliar` mark on the validation
images of the accuracy benchmark's datasets. Every crop is the centre crop, so each image is embedded once.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
import typer
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

import awe_spec
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import ImageSet
from awe_spec.data.photos import by_class
from awe_spec.data.splits import Splits
from awe_spec.data.text import fill
from awe_spec.methods import Features, Given, Images, Labelled, Size
from awe_spec.methods.predictor import Predictor
from awe_spec.models.backbone_names import DEFAULT_BACKBONE
from awe_spec.models.familiarity import Familiarity
from awe_spec.models.features import FeatureSource
from awe_spec.photos.folds import NO_PHOTOS, held_out_folds
from awe_spec.photos.picks import pick, picks_for
from awe_spec.photos.review import HeldOut, mistakes_in, suspects_among
from awe_spec.serving.assessment import best_temperature
from awe_spec.spec.method_entry import parse_method
from benchmarks.accuracy_data import Suite

SEEDS, RANDOM_DRAWS, PLANTINGS = (1, 2, 3), 3, 10


class _Centres(FeatureSource):
    def features(self, files, view=None, projected=True):
        return super().features(files)


class _Silent:
    def progress(self, fraction: float) -> None: ...


class Trial:
    """One dataset, with a model fitted on any of its images in a moment."""

    def __init__(self, dataset: Splits, prompts: Sequence[str], source: FeatureSource, cache: Path) -> None:
        self.dataset, self.source, self._cache = dataset, source, cache
        self._sentences = fill(prompts, dataset.classes)
        self._vectors = source.backbone.class_vectors(self._sentences)
        drawn = (dataset.shots(seed, 16) for seed in SEEDS)
        self.labels = {
            file: label for each in drawn for file, label in zip(each.files, each.labels, strict=True)
        }

    def images(self, files) -> ImageSet:
        return ImageSet(list(files), [self.labels[file] for file in files])

    def fit(
        self, name: str, shots: ImageSet, pool: ImageSet = NO_PHOTOS, classes: Sequence[int] = ()
    ) -> Predictor:
        method, backbone = parse_method(name).method, self.source.backbone
        kept = list(classes or range(len(self.dataset.classes)))
        size = Size(len(kept), len(shots), backbone.cost, shots.largest_class(len(kept)))
        declared, names = method.features_to_fit(size), [self.dataset.classes[label] for label in kept]
        images = Images(shots.files, self.source, declared.get("shots", Features()))
        given = Given(
            *(backbone, names, [self._sentences[label] for label in kept], self._vectors[kept]),
            backbone.logit_scale,
            seed=1,
            monitor=_Silent(),
            labelled={"shots": Labelled(images, torch.tensor(shots.labels))},
            pool=Images(pool.files, self.source),
        )
        return Predictor(backbone, method, method.fit(given).state, 1.0, names)

    def held_out(
        self, name: str, shots: ImageSet, pool: ImageSet = NO_PHOTOS, classes: Sequence[int] = ()
    ) -> HeldOut:
        groups, parts = by_class(shots, len(classes or self.dataset.classes)), []
        for fold in held_out_folds([], groups, 4):
            logits = self.fit(name, fold.shots(1, fold.depth), pool, classes).logits(
                fold.test.files, self.source
            )
            parts.append(HeldOut(list(fold.test.files), torch.tensor(fold.test.labels), logits))
        return HeldOut.joined(parts)

    def picks(self, name: str, k: int, seed: int) -> tuple[float, float]:
        """Accuracy after labelling the picks, and after as many at random. The pool is the other draws."""
        shots, test = self.dataset.shots(seed, k), self.dataset.val
        pool = self.images(sorted(self.labels.keys() - set(shots.files), key=lambda file: file.sha256))
        _, labels, logits = self.held_out(name, shots, pool)
        model, count = self.fit(name, shots, pool), picks_for(len(self.dataset.classes))
        probabilities = (model.logits(pool.files, self.source) / best_temperature(logits, labels)).softmax(-1)

        def accuracy(rows: list[int]) -> float:
            rest = pool.at([row for row in range(len(pool)) if row not in rows])
            refitted = self.fit(name, self.images([*shots.files, *pool.at(rows).files]), rest)
            right = refitted.logits(test.files, self.source).argmax(-1) == torch.tensor(test.labels)
            return 100 * float(right.float().mean())

        draw, features = random.Random(seed), self.source.features
        by_chance = fmean(accuracy(draw.sample(range(len(pool)), count)) for _ in range(RANDOM_DRAWS))
        return accuracy(pick(features(pool.files), probabilities, features(shots.files), count)), by_chance

    def planted(self, seed: int) -> int:
        """Of 3 wrong labels among 21 photos of each of 3 classes, how many are in the top 5."""
        draw, drawn, test = random.Random(seed), self.images(self.labels), self.dataset.val
        every = ImageSet([*drawn.files, *test.files], [*drawn.labels, *test.labels])
        groups = by_class(every, len(self.dataset.classes))
        classes = draw.sample([label for label, files in enumerate(groups) if len(files) >= 21], 3)
        files = [file for label in classes for file in draw.sample(groups[label], 21)]
        labels, wrong = [row // 21 for row in range(63)], draw.sample(range(63), 3)
        for row in wrong:
            labels[row] = (labels[row] + draw.choice((1, 2))) % 3
        answers = self.held_out("gda-plus", ImageSet(files, labels), classes=classes)
        mistakes = mistakes_in(answers, list("abc"), best_temperature(answers.logits, answers.labels))
        return len({each.file for each in suspects_among(mistakes)[:5]} & {files[row] for row in wrong})

    def familiarity(self, files: Sequence) -> Familiarity:
        copies = copy_groups(files, self._cache)
        groups = torch.tensor([int(copies[file.sha256][:15], 16) for file in files])
        return Familiarity.of(Images(files, self.source).features(), groups)

    def marked(self, seed: int, others: torch.Tensor) -> list[float]:
        """With 16 shots, the percent marked of its own images, others and an unseen class; and AUROC."""
        shots, test = self.dataset.shots(seed, 16), self.dataset.val
        own, whole = Images(test.files, self.source).features(), self.familiarity(shots.files)
        unseen_marked, areas = [], []
        for label in sorted(set(test.labels)):
            known = self.familiarity([file for file in shots.files if self.labels[file] != label])
            unseen = torch.tensor(test.labels) == label
            unseen_marked.append(float(known.unfamiliar(own[unseen]).float().mean()))
            areas.append(roc_auc_score(unseen, -known.similarity(own)))
        shares = [float(whole.unfamiliar(each).float().mean()) for each in (own, others)]
        return [100 * each for each in (*shares, fmean(unseen_marked), fmean(areas))]


def main(
    workspace: Path,
    backbone: str = DEFAULT_BACKBONE,
    method: str = "gda-pool",
    shots: int = 2,
    parts: str = "picks,labels,unfamiliar",
) -> None:
    """`method` and `shots` are those that the picks start from."""
    place = awe_spec.Workspace(workspace)
    place.root.mkdir(parents=True, exist_ok=True)
    suite = Suite(place, torch.device("cpu"))
    source, rows = _Centres(suite.source(backbone).backbone, place.features), {}
    tests = {each.name: Images(each.val.files, source).features() for each in suite.datasets}
    for dataset in suite.datasets:
        trial = Trial(dataset, suite.prompts(dataset), source, place.cache)
        row = rows[dataset.name] = {}
        if "picks" in parts:
            row |= _means(("Picked", "Random"), [trial.picks(method, shots, seed) for seed in SEEDS])
        if "labels" in parts:
            found = [trial.planted(seed) for seed in range(PLANTINGS)]
            row |= _means(
                ("Wrong labels in top 5", "All three"), [(100 * n / 3, 100 * (n == 3)) for n in found]
            )
        if "unfamiliar" in parts:
            others = torch.cat([features for name, features in tests.items() if name != dataset.name])
            titles = "Own marked", "Others marked", "Unseen class marked", "Its AUROC"
            row |= _means(titles, [trial.marked(seed, others) for seed in SEEDS])
    rows["mean"] = _means(list(row), [list(each.values()) for each in rows.values()])
    print(tabulate([{"Dataset": name} | row for name, row in rows.items()], "keys", "github", floatfmt=".1f"))


def _means(titles: Sequence[str], runs: Sequence[Sequence[float]]) -> dict[str, float]:
    return dict(zip(titles, map(fmean, zip(*runs, strict=True)), strict=True))


if __name__ == "__main__":
    typer.run(main)
