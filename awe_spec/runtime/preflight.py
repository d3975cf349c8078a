"""Checks that refuse a run before its long work starts."""

import shutil

from awe_spec.core.errors import AweSpecError, DataError, ModelError
from awe_spec.core.units import size_text
from awe_spec.core.workspace import Workspace
from awe_spec.data.images import ImageFile
from awe_spec.models.threads import map_on_cores
from awe_spec.runtime.pending import PendingTasks

_PROBLEMS_SHOWN = 50


def check_disk(pending: PendingTasks, workspace: Workspace, download_bytes: int = 0) -> None:
    """Refuse work that, with downloads to the same disk, will not fit."""
    needed, free = pending.disk_bytes() + download_bytes, shutil.disk_usage(workspace.cache).free
    if needed > free:
        downloads = f", {size_text(download_bytes)} of it for downloads," if download_bytes else ""
        raise AweSpecError(
            f"{workspace.cache}: this run needs about {size_text(needed)} of disk{downloads} and "
            f"{size_text(free)} is free. Free some, run `awe-spec clean`, or set protocol.keep_checkpoints "
            "to false."
        )


def preflight(pending: PendingTasks, workspace: Workspace, place: str = "", then: str = "") -> None:
    """Check the disk, each task, the weights and the images.

    `place` names the spec, and `then` says what to do once unreadable images have been dealt with.
    """
    check_disk(pending, workspace)
    try:
        for task in pending.tasks:
            task.check()
    except ModelError as cause:
        raise ModelError(f"{place}, {cause}" if place else str(cause)) from None
    for source in list(dict.fromkeys(task.source for task in pending.tasks))[1:]:  # the first loads at once
        for part in source.backbone.parts:
            part.model  # noqa: B018
        source.backbone.release()
    if problems := list(filter(None, map_on_cores(_problem_with, sorted(pending.to_decode), ahead=64))):
        more = [f"... and {len(problems) - _PROBLEMS_SHOWN} more."] if problems[_PROBLEMS_SHOWN:] else []
        raise DataError("\n".join([*problems[:_PROBLEMS_SHOWN], *more, *filter(None, [then])]))


def _problem_with(file: ImageFile) -> str | None:
    try:
        file.load(thumbnail=True)
    except DataError as error:
        return str(error)
    return None
