"""`awe-spec splits`."""

from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import SpecError, suggest
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.pinned_datasets import open_datasets
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec


def splits(
    spec: Spec | str | Path,
    workspace: Workspace | None = None,
    *,
    datasets: Sequence[str] = (),
    accept: Sequence[str] = (),
) -> dict[str, Path]:
    """Check the data, write any manifests that are missing, and return each dataset's folder of them.

    `datasets` limits the work to those named. Those in `accept` are pinned afresh, as they are now.
    """
    spec, workspace = as_spec(spec), workspace or Workspace()
    entries = {each.name: each for each in spec.all_sets}
    for name in (*datasets, *accept):
        if name not in entries:
            raise SpecError(f"{spec.name} has no dataset '{name}'. {suggest(name, entries)}")
    opened = open_datasets(
        [entries[name] for name in entries if not datasets or name in (*datasets, *accept)],
        spec,
        workspace,
        commit=True,
        accept=accept,
    )
    return {name: workspace.splits / name for name in opened}
