"""How much of the workspace's disk a spec's downloads will take."""

import os
from pathlib import Path

from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import disk_needed
from awe_spec.spec.fields import Spec
from awe_spec.spec.selection import Selection


def bytes_to_download(spec: Spec, only: Selection, workspace: Workspace) -> int | None:
    """None if no dataset is missing. A data root on another disk counts as 0: fetching checks that."""
    sets = spec.sets_of(only.datasets_of(spec), only.entries_of(spec))
    entries = [catalogue()[each.name] for each in sets if not each.images]
    if not (needed := disk_needed(entries, workspace.data)):
        return None
    return needed if _disk_of(workspace.data) == _disk_of(workspace.cache) else 0


def _disk_of(folder: Path) -> int:
    return os.stat(next(each for each in (folder, *folder.parents) if each.exists())).st_dev
