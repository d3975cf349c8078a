"""The task that embeds a fit's photos before anything is fitted."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from awe_spec.methods.given import Images
from awe_spec.models.feature_cache import SHARD_ROWS
from awe_spec.models.features import FeatureSource
from awe_spec.tasks.task import Context, FeatureRequest, Output, Task

_IMAGES_AT_ONCE = 16 * SHARD_ROWS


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
        many = any(len(request.images) > _IMAGES_AT_ONCE for request in self.requests)
        for part in self.source.parts:
            for images, features, seed in self.requests:
                centres = images.first(features.centres_of_first).files if features.centre else ()
                views = Images((), part, features, seed).views() if features.views else []
                for files, view in [(centres, None), *((images.files, view) for view in views)]:
                    for some in itertools.batched(files, _IMAGES_AT_ONCE):
                        part.features(some, view, features.projected)
            if many:  # otherwise loading it again would cost more than its memory is worth
                part.release()
        return Output({})
