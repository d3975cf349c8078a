"""Crops of the same images for several encoders and views."""

from collections.abc import Sequence
from functools import cached_property

from awe_spec.data.images import ImageFile
from awe_spec.models.preprocess import Pixels, Preprocess, View
from awe_spec.models.threads import map_on_cores

CROPS_AT_ONCE = 1024  # 150 MB at 224 pixels


class SharedCrops:
    """Decodes each image once for all its crops. A phone's photo takes longer to decode than to embed."""

    def __init__(self, files: Sequence[ImageFile], kinds: Sequence[tuple[Preprocess, View | None]]) -> None:
        self._files, self._kinds = {file.sha256: file for file in files}, kinds

    def of_kind(self, kind: int) -> dict[str, Pixels]:
        """One kind of crop of every image, by the image's hash."""
        return {sha: crops[kind] for sha, crops in self._crops.items()}

    @cached_property
    def _crops(self) -> dict[str, list[Pixels]]:
        return dict(zip(self._files, map_on_cores(self._crops_of, self._files.values()), strict=True))

    def _crops_of(self, file: ImageFile) -> list[Pixels]:
        image = file.load()
        return [preprocess.crop(image, file.sha256, view) for preprocess, view in self._kinds]
