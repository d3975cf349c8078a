"""A slice of a spec: some of its backbones, datasets, methods, shots or seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from awe_spec.core.errors import SpecError, suggest
from awe_spec.spec.fields import DatasetEntry, Spec
from awe_spec.spec.method_entry import MethodEntry


@dataclass(frozen=True)
class Selection:
    """Names the part of a spec to run. An empty field selects everything."""

    backbones: Sequence[str] = ()
    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()
    shots: Sequence[int] = ()
    seeds: Sequence[int] = ()

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))

    def check(self, spec: Spec) -> None:
        """Refuse a name or number that the spec does not have."""
        present: dict[str, Sequence[object]] = {
            "backbones": spec.backbones,
            "datasets": [dataset.name for dataset in spec.datasets],
            "methods": [entry.name for entry in (*spec.methods, *spec.entries)],
            "shots": [k for entry in spec.entries for k in spec.shots_of(entry)],
            "seeds": [0, *spec.protocol.seeds],
        }
        for name, values in present.items():
            for asked in getattr(self, name):
                if asked not in values:
                    raise SpecError(
                        f"{spec.name} has no '{asked}' among its {name}. "
                        f"{suggest(str(asked), map(str, values))}"
                    )

    def backbones_of(self, spec: Spec) -> list[str]:
        return [name for name in spec.backbones if _admits(self.backbones, name)]

    def datasets_of(self, spec: Spec) -> list[DatasetEntry]:
        return [each for each in spec.datasets if _admits(self.datasets, each.name)]

    def entries_of(self, spec: Spec) -> list[MethodEntry]:
        """A grid's name selects all its rows."""
        return [
            entry
            for entry in spec.entries
            if _admits(self.methods, entry.name) or entry.written_name in self.methods
        ]

    def has(self, shots: int, seed: int) -> bool:
        """A cell that no shots or seed affect belongs to every choice of them."""
        return (not shots or _admits(self.shots, shots)) and (
            not (shots or seed) or _admits(self.seeds, seed)
        )


def _admits[T](chosen: Sequence[T], value: T) -> bool:
    return not chosen or value in chosen
