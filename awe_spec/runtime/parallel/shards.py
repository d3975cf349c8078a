"""One of several independent processes that divide a plan among them, as under SLURM."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from awe_spec.core.errors import SpecError
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.planning.plan import Plan
from awe_spec.runtime.precision import precisions_of, refuse_mixed_precision
from awe_spec.spec.fields import Spec

_MAX_SHARDS = 100_000


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count`, counted from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= _MAX_SHARDS):
            raise SpecError(
                f"'{text}' is not a shard. Write i/n, such as 2/8, with i from 1 to n and n up to "
                f"{_MAX_SHARDS:,}."
            )
        return cls(int(found[1]), int(found[2]))

    def part_of(self, plan: Plan) -> Plan:
        """Each partition goes to the shard with the least work so far."""
        loads, mine = [0.0] * min(self.count, len(plan.partitions)), []
        for partition in plan.partitions:
            lightest = loads.index(min(loads))
            loads[lightest] += partition.gflop() + 1e-9
            if lightest == self.number - 1:
                mine.append(partition)
        return plan.with_partitions(mine)


def agree_on_precision(spec: Spec, plan: Plan, workspace: Workspace) -> None:
    """Shards that resolve `auto` differently would each wait for tasks that no other computes."""
    with workspace.mutex("shard-precisions"):
        agreed = precisions_of(plan) | (read_note(_agreement(spec, workspace)) or {})
        write_note(_agreement(spec, workspace), agreed)
    refuse_mixed_precision(plan, agreed, "Another shard")


def end_agreement(spec: Spec, workspace: Workspace) -> None:
    """For the last shard, so that the next run may use other hardware."""
    _agreement(spec, workspace).unlink(missing_ok=True)


def _agreement(spec: Spec, workspace: Workspace) -> Path:
    return workspace.cache / "shards" / f"{digest(spec.resolved())[:32]}.json"
