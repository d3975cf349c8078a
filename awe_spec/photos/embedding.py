"""The task that embeds a fit's photos before anything is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from awe_spec.models.features import FeatureSource
from awe_spec.tasks.task import Context, FeatureRequest, Output, Task

_MANY_IMAGES = 8192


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
        for request in self.requests:
            request.embed_with(self.source)
        if any(len(request.images) > _MANY_IMAGES for request in self.requests):
            self.source.release()  # with fewer, loading it again would cost more than its memory is worth
        return Output({})
