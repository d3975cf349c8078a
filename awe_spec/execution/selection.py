"""A slice of a spec: some of its backbones, datasets, methods, shots or seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from awe_spec.core.errors import SpecError, suggest
from awe_spec.spec.fields import Spec


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    backbones: Sequence[str] = ()
    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()
    shots: Sequence[int] = ()
    seeds: Sequence[int] = ()

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))

    def check(self, spec: Spec) -> None:
        present: dict[str, Sequence[object]] = {
            "backbones": spec.backbones,
            "datasets": [dataset.name for dataset in spec.datasets],
            "methods": [entry.name for entry in spec.entries],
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


def admits[T](chosen: Sequence[T], value: T) -> bool:
    return not chosen or value in chosen
