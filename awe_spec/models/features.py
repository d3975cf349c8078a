"""Frozen features of images: read from the cache, or embedded and added to it."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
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
from awe_spec.models.embedder import Spread
from awe_spec.models.feature_cache import FeatureCache
from awe_spec.models.memory import room_for_pixels
from awe_spec.models.pixel_cache import PixelCache
from awe_spec.models.preprocess import View, stack
from awe_spec.models.shared_crops import CROPS_AT_ONCE, SharedCrops
from awe_spec.models.threads import map_on_cores

# Raise when a change to decoding, preprocessing or a tower alters features.
EMBEDDING_VERSION = 3
_GROUP = 32  # images, so that a CPU pads no batch but the last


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
            units = [F.normalize(each, dim=-1) for each in self._features_of_parts(files, view)]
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

    def _features_of_parts(self, files: Sequence[ImageFile], view: View | None) -> list[Tensor]:
        if self._folder is None:
            made = [
                [part._embed_shared(crops, kind, hashes) for kind, part in enumerate(self.parts)]
                for crops, hashes in _shared(files, [(part, view) for part in self.parts])
            ]
            return [torch.cat(each) for each in zip(*made, strict=True)]
        if not (view and self._room_to_crop()):  # a GPU keeps the decoded images for the next view
            self.fill(files, [view])
        return [part.features(files, view) for part in self.parts]

    def fill(self, files: Sequence[ImageFile], views: Sequence[View | None], projected: bool = True) -> None:
        """Cache these views of the images for every encoder, decoding each image once."""
        jobs, hashes = list(itertools.product(self.parts, views)), [file.sha256 for file in files]
        caches = [part.cache(view, projected) for part, view in jobs]
        missing = set().union(*(cache.missing(hashes) for cache in caches))
        wanted = list({file.sha256: file for file in files if file.sha256 in missing}.values())
        for crops, some in _shared(wanted, jobs):
            for kind, ((part, _), cache) in enumerate(zip(jobs, caches, strict=True)):
                cache.fill(some, partial(part._embed_shared, crops, kind, projected=projected))

    def _embed_shared(
        self, crops: SharedCrops, kind: int, hashes: Sequence[str], projected: bool = True
    ) -> Tensor:
        with self._timed():
            made = crops.of_kind(kind)
            return self._run_tower(hashes, lambda some, _: stack(made[sha] for sha in some), projected)

    def _embed(
        self, files: Sequence[ImageFile], places: Sequence[int], view: View | None, projected: bool
    ) -> Tensor:
        with self._timed():
            cropper = self._centres(files) if view is None else self.cropper(files)
            return self._run_tower(
                places,
                lambda some, spread: cropper.finish(cropper.prepare(some, [view] * len(some), spread)),
                projected,
            )

    def _run_tower[T](
        self, items: Sequence[T], pixels_of: Callable[[tuple[T, ...], Spread], Tensor], projected: bool
    ) -> Tensor:
        batches = []
        for batch in self.backbone.image.frozen(projected).embed(items, pixels_of):
            batches.append(batch)
            self.on_embedded(len(batch))
        return torch.cat(batches).cpu()

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds_embedding += time.perf_counter() - started


def _shared(
    files: Sequence[ImageFile], jobs: Sequence[tuple[FeatureSource, View | None]]
) -> Iterator[tuple[SharedCrops, list[str]]]:
    """The files in groups whose crops for all the jobs fit in memory, each with its hashes."""
    kinds = [(source.backbone.image.preprocess, view) for source, view in jobs]
    whole_batches = max(1, CROPS_AT_ONCE // len(jobs) // _GROUP) * _GROUP
    for some in itertools.batched(files, whole_batches):
        yield SharedCrops(some, kinds), [file.sha256 for file in some]
