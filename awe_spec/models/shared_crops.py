"""Crops of the same images for several encoders and views."""

from collections.abc import Container, Mapping, Sequence

from awe_spec.data.images import ImageFile
from awe_spec.models.preprocess import Pixels, Preprocess, View
from awe_spec.models.threads import map_on_cores


def shared_crops[K](
    files: Sequence[ImageFile],
    kinds: Mapping[K, tuple[Preprocess, View | None]],
    wanted: Mapping[K, Container[str]],
) -> dict[K, dict[str, Pixels]]:
    """For each kind of crop, those of the images whose hashes want it.

    Each image is decoded once, since a phone's photo takes longer to decode than to embed.
    """

    def crops_of(file: ImageFile) -> dict[K, Pixels]:
        image = file.load()
        return {
            kind: preprocess.crop(image, file.sha256, view)
            for kind, (preprocess, view) in kinds.items()
            if file.sha256 in wanted[kind]
        }

    made: dict[K, dict[str, Pixels]] = {kind: {} for kind in kinds}
    for file, crops in zip(files, map_on_cores(crops_of, files), strict=True):
        for kind, pixels in crops.items():
            made[kind][file.sha256] = pixels
    return made
