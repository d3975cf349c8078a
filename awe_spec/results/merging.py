"""Carrying stored results into a newer lock, each with what it was computed from."""

from collections.abc import Sequence

from awe_spec.core.hashing import digest
from awe_spec.results.lock import Basis, Lock, PinnedDataset, Result


def merged(new: Lock, earlier: Lock, carried: Sequence[Result]) -> Lock:
    """`new`, with results of `earlier` that have been marked current or stale under its spec."""
    outgoing = Basis.model_validate(earlier.model_dump(include=set(Basis.model_fields)))
    outgoing_key = digest(outgoing.model_dump(mode="json"))[:12]
    datasets: dict[str, PinnedDataset] = {}
    backbones, results = {}, []
    for result in carried:
        if result.stale:
            results.append(result.model_copy(update={"basis": result.basis or outgoing_key}))
            continue
        # The new run may be a slice that opened neither this backbone nor this dataset.
        basis = earlier.basis_of(result)
        backbones[result.backbone] = basis.backbones[result.backbone]
        datasets |= {
            name: basis.datasets[name]
            for name in {*result.datasets, result.eval_set, result.fitted_on} - {""}
        }
        results.append(result.model_copy(update={"basis": ""}))
    return new.model_copy(
        update={
            "results": [*results, *new.results],
            "backbones": backbones | new.backbones,
            "datasets": datasets | new.datasets,
            "earlier": earlier.earlier | {outgoing_key: outgoing},
            "environments": earlier.environments | new.environments,
            "curves": earlier.curves | new.curves,
        }
    )
