"""Frozen features of images: read from the cache, or embedded and added to it."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.hashing import digest
from awe_spec.core.tensor_files import DamagedFileError
from awe_spec.data.images import ImageFile
from awe_spec.models.acceleration.fast_paths import DEVICE_CROPPING, ONEDNN
from awe_spec.models.backbone import Backbone
from awe_spec.models.cropper import Cropper
from awe_spec.models.feature_cache import FeatureCache
from awe_spec.models.memory import room_for_pixels
from awe_spec.models.pixel_cache import PixelCache
from awe_spec.models.preprocess import View
from awe_spec.models.threads import map_on_cores

# Raise when a change to decoding, preprocessing or a tower alters features.
EMBEDDING_VERSION = 3


class FeatureSource:
    """A backbone's frozen features of images, cached by content. With no `folder`, nothing is cached."""

    def __init__(self, backbone: Backbone, folder: Path | None) -> None:
        self.backbone = backbone
        self.on_embedded: Callable[[int], None] = lambda count: None
        self.seconds_embedding = 0.0
        self.key = digest([EMBEDDING_VERSION, backbone.image.key, backbone.precision])[:32]
        self._folder = folder
        self._caches: dict[Path, FeatureCache] = {}
        self._decoded = PixelCache()
        self._cropper: tuple[Sequence[ImageFile], Cropper] | None = None
        self._joined = [FeatureSource(part, folder) for part in backbone.parts if part is not backbone]

    @property
    def parts(self) -> Sequence[FeatureSource]:
        """One for each image encoder. Each has the cache that it would have by itself."""
        return self._joined or [self]

    def release(self) -> None:
        """Free the memory of the model and of decoded images."""
        self.backbone.release()
        for part in (self, *self._joined):
            part._decoded, part._cropper = PixelCache(), None

    def centre_crops(self, files: Sequence[ImageFile]) -> Tensor:
        """On the device, where they stay while there is room: every fine-tuned model needs them again."""
        cropper = self._centres(files)
        return self._decoded.get(
            digest([file.sha256 for file in files]),
            lambda: cropper.finish(cropper.prepare(range(len(files)), [None] * len(files), map_on_cores)),
            room_for_pixels(self.backbone.device),
        )

    def cropper(self, files: Sequence[ImageFile]) -> Cropper:
        """The last one is kept, since a method asks for one view of the same images after another."""
        if self._cropper is None or self._cropper[0] != files:
            self._cropper = None  # its memory first
            backbone = self.backbone
            self._cropper = (
                files,
                Cropper(files, backbone.image.preprocess, backbone.device, self._room_to_crop()),
            )
        return self._cropper[1]

    def _room_to_crop(self) -> int:
        return room_for_pixels(self.backbone.device) if DEVICE_CROPPING.is_on(self.backbone.device) else 0

    def _centres(self, files: Sequence[ImageFile]) -> Cropper:
        """An image has one centre crop, so nothing is gained by holding it on the device."""
        return Cropper(files, self.backbone.image.preprocess, self.backbone.device, max_bytes=0)

    def cache(self, view: View | None = None, projected: bool = True) -> FeatureCache:
        assert self._folder is not None
        crop = "centre" if view is None else f"view-{view.key}"
        # Kinds of device round differently, as do a CPU's two kinds of kernel. They are kept apart,
        # because a task's record names only what it ran on itself.
        device = self.backbone.device
        kernels = "-plain" if ONEDNN.needs(device) is None and not ONEDNN.is_on(device) else ""
        folder = (
            self._folder / self.key / f"{crop}{'' if projected else '-unprojected'}-{device.type}{kernels}"
        )
        if view is not None:  # there may be thousands of views, each read in one go
            return FeatureCache(folder)
        return self._caches.setdefault(folder, FeatureCache(folder))

    def features(
        self, files: Sequence[ImageFile], view: View | None = None, projected: bool = True
    ) -> Tensor:
        """One row per file, on the CPU. A single encoder's are not normalised."""
        if self._joined:
            units = [F.normalize(part.features(files, view), dim=-1) for part in self._joined]
            return torch.cat(units, dim=-1) / len(units) ** 0.5
        if self._folder is None:
            return self._embed(files, range(len(files)), view, projected)
        cache, places = self.cache(view, projected), {file.sha256: place for place, file in enumerate(files)}
        tries = len(files)  # each failure drops one bad shard
        while True:
            cache.fill(
                list(places),
                lambda hashes: self._embed(files, [places[sha] for sha in hashes], view, projected),
            )
            try:
                return cache.read([file.sha256 for file in files])
            except DamagedFileError:
                if (tries := tries - 1) < 0:
                    raise

    def _embed(
        self, files: Sequence[ImageFile], places: Sequence[int], view: View | None, projected: bool
    ) -> Tensor:
        started = time.perf_counter()
        cropper = self._centres(files) if view is None else self.cropper(files)
        made = self.backbone.image.frozen(projected).embed(
            places, lambda part, spread: cropper.finish(cropper.prepare(part, [view] * len(part), spread))
        )
        batches = []
        for batch in made:
            batches.append(batch)
            self.on_embedded(len(batch))
        features = torch.cat(batches).cpu()
        self.seconds_embedding += time.perf_counter() - started
        return features
