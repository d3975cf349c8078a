"""The task that embeds a fit's photos before anything is fitted."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from awe_spec.methods.given import Images
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import View
from awe_spec.tasks.task import Context, FeatureRequest, Output, Task

_MANY_IMAGES = 8192
_VIEWS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class EmbedPhotos(Task):
    """Fills the feature cache, so that encoders and many photos' features are never in memory together."""

    kind = "embed photos"

    title: str
    source: FeatureSource
    requests: Sequence[FeatureRequest]

    def facts(self) -> dict[str, Any]:
        wanted = [[images.images_key, repr(features), seed] for images, features, seed in self.requests]
        return {"encoders": [part.key for part in self.source.parts], "features": wanted}

    def feature_requests(self) -> Sequence[FeatureRequest]:
        return self.requests

    def run(self, context: Context) -> Output:
        for images, features, seed in self.requests:
            views: list[View | None] = list(
                Images((), self.source, features, seed).views() if features.views else []
            )
            centred = len(images.first(features.centres_of_first)) if features.centre else 0
            for files, wanted in ((images.files[:centred], [None, *views]), (images.files[centred:], views)):
                for some in itertools.batched(wanted, _VIEWS_AT_ONCE):
                    self.source.fill(files, some, features.projected)
        if any(len(request.images) > _MANY_IMAGES for request in self.requests):
            self.source.release()  # with fewer, loading it again would cost more than its memory is worth
        return Output({})
