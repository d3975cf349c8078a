"""Checks that refuse a run before its long work starts."""

import shutil

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.units import size_text
from awe_spec.core.workspace import Workspace
from awe_spec.data.images import ImageFile
from awe_spec.execution.backlog import Backlog
from awe_spec.execution.fitting import EmbedText, Fit
from awe_spec.execution.scoring import Evaluate, Sweep
from awe_spec.models.text_tower import refuse_long_prompts
from awe_spec.models.threads import map_on_cores

_PROBLEMS_SHOWN = 50


def preflight(backlog: Backlog, workspace: Workspace, then: str = "") -> None:
    """`then` says what to do once unreadable images have been dealt with."""
    needed, free = backlog.disk_bytes(), shutil.disk_usage(workspace.cache).free
    if needed > free:
        raise AweSpecError(
            f"{workspace.cache}: this run needs about {size_text(needed)} of disk and {size_text(free)} is "
            "free. "
            "Free some, run `awe-spec clean`, or set protocol.keep_checkpoints to false."
        )
    texts = [task for task in backlog.tasks if isinstance(task, EmbedText)]
    for text in texts:
        place = f"{backlog.spec.file}, {text.title}" if backlog.spec.file else text.title
        refuse_long_prompts(text.source.backbone, text.prompts, place)
    for source in list(dict.fromkeys(text.source for text in texts))[1:]:  # the first loads at once anyway
        source.backbone.model  # noqa: B018
        source.backbone.release()
    if problems := list(filter(None, map_on_cores(_problem_with, _images_to_decode(backlog), ahead=64))):
        more = [f"... and {len(problems) - _PROBLEMS_SHOWN} more."] if problems[_PROBLEMS_SHOWN:] else []
        raise DataError("\n".join([*problems[:_PROBLEMS_SHOWN], *more, *filter(None, [then])]))


def _problem_with(file: ImageFile) -> str | None:
    try:
        file.load(thumbnail=True)
    except DataError as error:
        return str(error)
    return None


def _images_to_decode(backlog: Backlog) -> list[ImageFile]:
    sets = {}
    for task in backlog.tasks:
        if isinstance(task, Fit) and (task.method.changes_tower or any(views for _, views in task.embeds())):
            sets.update({each.key: each for each in task.data.values()})
        elif isinstance(task, Evaluate | Sweep) and task.fit.method.changes_tower:
            sets[task.target.images.key] = task.target.images
    return sorted({file for each in sets.values() for file in each.files}.union(backlog.new_images))
