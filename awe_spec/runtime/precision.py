"""The one check that parts of a spec, run apart, are not computed at different precisions."""

from collections.abc import Mapping

from awe_spec.core.errors import AweSpecError
from awe_spec.models.device import Precision
from awe_spec.planning.plan import Plan


def precisions_of(plan: Plan) -> dict[str, Precision]:
    """What each backbone runs in, by its name."""
    return {cell.backbone: cell.evaluation.source.backbone.precision for cell in plan.cells}


def refuse_mixed_precision(plan: Plan, elsewhere: Mapping[str, str], whose: str) -> None:
    """`auto` may mean something else on this device than it did for the part that `whose` names."""
    for name, own in precisions_of(plan).items():
        if (other := elsewhere.get(name, own)) != own:
            raise AweSpecError(
                f"{whose} of {plan.name} ran {name} in {other}, and this device would use {own}. Use one "
                f"kind of device, add --set protocol.precision={other}, or run the whole spec in one go."
            )
