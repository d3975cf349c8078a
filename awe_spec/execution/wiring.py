"""Turning a method's declarations into tasks. This is where it is decided which labels go where."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from awe_spec.core.errors import DataError, SpecError
from awe_spec.core.units import shots_text
from awe_spec.data.dataset import ImageSet
from awe_spec.data.splits import Splits
from awe_spec.execution.cell import Cell
from awe_spec.execution.fitting import EmbedText, Fit
from awe_spec.execution.scoring import ChooseAlpha, Evaluate, Sweep, Target
from awe_spec.methods import Endpoint, HeldOut, OtherDatasets, Validation
from awe_spec.methods.given import Use
from awe_spec.methods.registry import name_of
from awe_spec.methods.rule import Need, ZeroShotOnShots, alpha_grid
from awe_spec.models.features import FeatureSource
from awe_spec.results.rows import LabelsUsed
from awe_spec.spec.fields import Protocol
from awe_spec.spec.method_entry import MethodEntry


def borrows(entry: MethodEntry, k: int) -> bool:
    return entry.rule is not None and any(
        isinstance(need, OtherDatasets) for need in entry.rule.needs(k).values()
    )


class Wiring:
    """The tasks of one method on one backbone."""

    def __init__(
        self,
        backbone: str,
        source: FeatureSource,
        entry: MethodEntry,
        protocol: Protocol,
        text_of: Callable[[Splits], EmbedText],
    ) -> None:
        config = source.backbone.weights.config
        if config and (lack := entry.method.lacks(config)):
            raise SpecError(f"{entry.name} needs {lack}, which {backbone} does not have. Remove one of them.")
        self._backbone, self._source, self._entry, self._protocol, self._text_of = (
            backbone,
            source,
            entry,
            protocol,
            text_of,
        )
        self._alphas = entry.rule.grid() if entry.rule else alpha_grid(0.1)
        self._fits: dict[tuple[str, str, int], Fit] = {}

    def cells(
        self,
        dataset: Splits,
        shots: int,
        seed: int,
        tests: Mapping[Splits, Target],
        lenders: Sequence[Splits],
    ) -> Iterator[Cell]:
        """One for each test set."""
        entry, k = self._entry, min(shots, dataset.depth)
        fit = self._fit_at(dataset, k, seed)
        needs = entry.rule.needs(k) if entry.rule else {}
        sweeps = {name: self._sweeps(need, dataset, k, seed, lenders) for name, need in needs.items()}
        inputs = {name: list(each.values()) for name, each in sweeps.items()}
        alpha = ChooseAlpha(fit.title, self._source, entry.rule, k, inputs) if entry.rule else 1.0
        for eval_set, test in tests.items():
            curves = {name + suffix: sweep for name, each in sweeps.items() for suffix, sweep in each.items()}
            # These are leaves of the graph: recorded for figures, and input to nothing.
            for part in self._protocol.curves if k and isinstance(entry.method, Endpoint) else ():
                curves[part] = self._sweep(
                    fit, test if part == "test" else Target("shots", dataset.shots(seed, k))
                )
            score, labels = Evaluate(fit.title, self._source, fit, test, alpha), self._labels_used(needs)
            yield Cell(
                self._backbone,
                dataset,
                eval_set,
                entry,
                shots,
                seed,
                score,
                curves,
                labels,
                [each.name for each in lenders],
            )

    def _sweeps(
        self, need: Need, dataset: Splits, k: int, seed: int, lenders: Sequence[Splits]
    ) -> dict[str, Sweep]:
        """The curves that answer a need, each under a suffix that tells it from the others."""
        match need:
            case Validation():
                return {"": self._validated(dataset, k, seed)}
            case OtherDatasets():
                if not lenders and self._entry.rule and self._entry.rule.must_borrow:
                    raise DataError(
                        f"{self._entry.name} needs another dataset with validation images. Add one."
                    )
                # A dataset that runs out between two numbers of shots borrows at the larger one.
                k = min(each for each in self._entry.common.shots or self._protocol.shots if each >= k)
                return {f"_{each.name}": self._validated(each, min(k, each.depth), seed) for each in lenders}
            case ZeroShotOnShots():
                fit = self._fit_at(dataset, k, seed)
                return {
                    "": Sweep(fit.title, self._source, fit, Target("shots", dataset.shots(seed, k)), [0.0])
                }
            case HeldOut(every_seed=True):
                return {
                    f"_seed{each}": self._held_out(need, dataset, k, each) for each in self._protocol.seeds
                }
            case HeldOut():
                return {"": self._held_out(need, dataset, k, seed)}

    def _validated(self, dataset: Splits, k: int, seed: int) -> Sweep:
        return self._sweep(
            self._fit_at(dataset, k, seed), Target("validation set", self._validation_set(dataset))
        )

    def _held_out(self, need: HeldOut, dataset: Splits, k: int, seed: int) -> Sweep:
        first, rest = dataset.divide(seed, k, need.trained_on)
        return self._sweep(
            self._fit(dataset, first, need.trained_on, seed), Target("shots", rest), need.tempered
        )

    def _sweep(self, fit: Fit, target: Target, tempered: bool = False) -> Sweep:
        return Sweep(fit.title, self._source, fit, target, self._alphas, tempered)

    def _fit_at(self, dataset: Splits, k: int, seed: int) -> Fit:
        return self._fit(dataset, dataset.shots(seed, k) if k else ImageSet([], []), k, seed)

    def _fit(self, dataset: Splits, shots: ImageSet, k: int, seed: int) -> Fit:
        if (place := (dataset.name, shots.key, seed)) not in self._fits:
            method = self._entry.method
            data: dict[Use, ImageSet] = {
                use: self._validation_set(dataset)
                if use == "val"
                else {"shots": shots, "support": dataset.support, "unlabelled": dataset.test}[use]
                for use in sorted(method.declared())
            }
            title = f"{name_of(method)} on {dataset.name}" + (f", {shots_text(k)}, seed {seed}" if k else "")
            self._fits[place] = Fit(
                title, self._source, method.for_dataset(dataset.name), self._text_of(dataset), data, seed
            )
        return self._fits[place]

    def _validation_set(self, dataset: Splits) -> ImageSet:
        if not len(dataset.val):
            raise DataError(
                f"{self._entry.name} needs validation images of {dataset.name}, which has none. "
                "Add some to its split, or remove the method."
            )
        return dataset.val

    def _labels_used(self, needs: Mapping[str, Need]) -> LabelsUsed:
        uses = self._entry.method.declared()
        beyond = (
            isinstance(need, Validation) or (isinstance(need, HeldOut) and need.every_seed)
            for need in needs.values()
        )
        if "val" in uses or any(beyond):
            return "shots+val"
        return "shots" if "shots" in uses else "none"
