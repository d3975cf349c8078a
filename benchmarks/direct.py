"""Calling a method without the executor."""

from types import SimpleNamespace

from torch import Tensor

from awe_spec.data.text import DEFAULT_PROMPTS, fill
from awe_spec.methods import Given, Images, Labelled
from awe_spec.models.backbone import Backbone

_UNWATCHED = SimpleNamespace(progress=lambda _: None, snapshot_due=lambda: False, load_snapshot=lambda: None)


def given_to(
    backbone: Backbone, classes: list[str], vectors: Tensor, pool: Images | None = None, **labelled: Labelled
) -> Given:
    return Given(
        backbone, classes, fill(DEFAULT_PROMPTS, classes), vectors, 100.0, 1, _UNWATCHED, labelled, pool
    )
