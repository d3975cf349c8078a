"""Turning a method's declarations into tasks. This is where it is decided which labels go where."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from awe_spec.core.errors import DataError, SpecError
from awe_spec.core.units import shots_text
from awe_spec.data.dataset import ImageSet
from awe_spec.data.shot_folds import shot_folds
from awe_spec.data.splits import Splits
from awe_spec.methods import HeldOut, OtherDatasets, Validation
from awe_spec.methods.given import Use
from awe_spec.methods.registry import name_of
from awe_spec.methods.rule import Need, ZeroShotOnShots, alpha_grid
from awe_spec.models.features import FeatureSource
from awe_spec.results.rows import LabelsUsed
from awe_spec.spec.method_entry import MethodEntry
from awe_spec.tasks.choose_alpha import ChooseAlpha
from awe_spec.tasks.embed_text import EmbedText
from awe_spec.tasks.evaluate import Evaluate
from awe_spec.tasks.fit import Fit
from awe_spec.tasks.scored import Target
from awe_spec.tasks.sweep import Sweep
from awe_spec.tasks.task import Task


@dataclass(frozen=True)
class ModelTasks:
    """The tasks that make one model: its fit, its alpha, and the curves that alpha is chosen from."""

    fit: Fit
    alpha: float | ChooseAlpha
    curves: dict[str, Sweep]
    labels_used: LabelsUsed

    @property
    def tasks(self) -> list[Task]:
        return [self.alpha, self.fit] if isinstance(self.alpha, ChooseAlpha) else [self.fit]


@dataclass
class MethodTasks:
    """Makes the tasks of one method on one backbone."""

    backbone: str
    source: FeatureSource
    entry: MethodEntry
    text_of: Callable[[Splits], EmbedText]
    all_shots: Sequence[int]
    all_seeds: Sequence[int]
    start_of: Callable[[int], Fit] | None = None
    """For each seed, the fit that `starts_from` names."""
    _fits: dict[tuple[str, str, int], Fit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.source.parts) > 1 and not self.entry.method.takes_joined_encoders:
            raise SpecError(
                f"{self.entry.name} works on one model's own features, and {self.backbone} joins several. "
                "Remove one of them, or give the method a spec of its own."
            )
        config = self.source.backbone.weights.config
        if config and (lack := self.entry.method.lacks(config)):
            raise SpecError(
                f"{self.entry.name} needs {lack}, which {self.backbone} does not have. Remove one of them."
            )

    def borrows(self, k: int) -> bool:
        """Whether alpha at k shots comes from other datasets."""
        return any(isinstance(need, OtherDatasets) for need in self._needs(k).values())

    def model(self, dataset: Splits, k: int, seed: int, others: Sequence[Splits] = ()) -> ModelTasks:
        """`others` are the datasets that alpha may be borrowed from."""
        rule, needs, fit = self.entry.rule, self._needs(k), self._fit_at(dataset, k, seed)
        sweeps = {name: self._sweeps(need, dataset, k, seed, others) for name, need in needs.items()}
        inputs = {name: list(each.values()) for name, each in sweeps.items()}
        return ModelTasks(
            fit,
            ChooseAlpha(fit.title, self.source, rule, k, inputs) if rule else 1.0,
            {name + suffix: sweep for name, each in sweeps.items() for suffix, sweep in each.items()},
            self._labels_used(list(needs.values())),
        )

    def trials(
        self, select: str, dataset: Splits, k: int, seed: int, others: Sequence[Splits]
    ) -> list[Evaluate]:
        """Its scores on the images that choose among settings: the validation set, or each fold of shots."""
        if select == "val":
            held_out = [(dataset, k, Target("validation set", self._validation_set(dataset)))]
        elif k < 2:
            raise DataError(f"{dataset.name} has one shot a class, too few to cross-validate. Add images.")
        else:
            held_out = [
                (fold, fold.depth, Target("shots", fold.held_out(seed))) for fold in shot_folds(dataset, k)
            ]
        return [
            self.evaluation(self.model(part, shots, seed, others), target) for part, shots, target in held_out
        ]

    def evaluation(self, model: ModelTasks, target: Target) -> Evaluate:
        return Evaluate(model.fit.title, self.source, model.fit, target, model.alpha)

    def sweep(self, fit: Fit, target: Target, tempered: bool = False) -> Sweep:
        alphas = self.entry.rule.grid() if self.entry.rule else alpha_grid(0.1)
        return Sweep(fit.title, self.source, fit, target, alphas, tempered)

    def _needs(self, k: int) -> dict[str, Need]:
        return self.entry.rule.needs(k) if self.entry.rule else {}

    def _sweeps(
        self, need: Need, dataset: Splits, k: int, seed: int, others: Sequence[Splits]
    ) -> dict[str, Sweep]:
        """The curves that answer a need, each under a suffix that tells it from the others."""
        match need:
            case Validation():
                return {"": self._validated(dataset, k, seed)}
            case OtherDatasets():
                if not others and self.entry.rule and self.entry.rule.must_borrow:
                    raise DataError(
                        f"{self.entry.name} needs another dataset with validation images. Add one."
                    )
                # A dataset that runs out between two numbers of shots borrows at the larger one.
                k = min(each for each in self.all_shots if each >= k)
                return {f"_{each.name}": self._validated(each, min(k, each.depth), seed) for each in others}
            case ZeroShotOnShots():
                fit = self._fit_at(dataset, k, seed)
                return {
                    "": Sweep(fit.title, self.source, fit, Target("shots", dataset.shots(seed, k)), [0.0])
                }
            case HeldOut(every_seed=True):
                return {f"_seed{each}": self._held_out(need, dataset, k, each) for each in self.all_seeds}
            case HeldOut():
                return {"": self._held_out(need, dataset, k, seed)}

    def _validated(self, dataset: Splits, k: int, seed: int) -> Sweep:
        return self.sweep(
            self._fit_at(dataset, k, seed), Target("validation set", self._validation_set(dataset))
        )

    def _held_out(self, need: HeldOut, dataset: Splits, k: int, seed: int) -> Sweep:
        first, rest = dataset.divide(seed, k, need.trained_on)
        return self.sweep(
            self._fit(dataset, first, need.trained_on, seed), Target("shots", rest), need.tempered
        )

    def _fit_at(self, dataset: Splits, k: int, seed: int) -> Fit:
        return self._fit(dataset, dataset.shots(seed, k) if k else ImageSet([], []), k, seed)

    def _fit(self, dataset: Splits, shots: ImageSet, k: int, seed: int) -> Fit:
        if (place := (dataset.name, shots.key, seed)) not in self._fits:
            method = self.entry.method.for_dataset(dataset.root_name)
            sets = {"shots": shots, "support": dataset.support, "unlabelled": dataset.unlabelled}
            data: dict[Use, ImageSet] = {
                use: self._validation_set(dataset) if use == "val" else sets[use]
                for use in sorted(method.declared())
            }
            title = f"{name_of(method)} on {dataset.name}" + (f", {shots_text(k)}, seed {seed}" if k else "")
            start = self.start_of(seed) if self.start_of else None
            self._fits[place] = Fit(
                title, self.source, method, self.text_of(dataset), data, seed, start=start
            )
        return self._fits[place]

    def _validation_set(self, dataset: Splits) -> ImageSet:
        if not len(dataset.val):
            raise DataError(
                f"{self.entry.name} needs validation images of {dataset.name}, which has none. "
                "Add some to its split, or remove the method."
            )
        return dataset.val

    def _labels_used(self, needs: Sequence[Need]) -> LabelsUsed:
        uses = self.entry.method.declared()
        beyond = (
            isinstance(need, Validation) or (isinstance(need, HeldOut) and need.every_seed) for need in needs
        )
        if "val" in uses or any(beyond):
            return "shots+val"
        if self.start_of:
            return "shots+source" if "shots" in uses else "source"
        return "shots" if "shots" in uses else "none"
