"""Frozen features of images: read from the cache, or embedded and added to it."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from awe_spec.models.feature_cache import SHARD_ROWS, FeatureCache, share_out
from awe_spec.models.memory import room_for_pixels
from awe_spec.models.pixel_cache import PixelCache
from awe_spec.models.preprocess import Pixels, View, stack
from awe_spec.models.shared_crops import shared_crops
from awe_spec.models.threads import map_on_cores

# Raise when a change to decoding, preprocessing or a tower alters features.
EMBEDDING_VERSION = 3
# That is 230 MB at 224 pixels. One view of a shard is never divided, so eight joined encoders hold 4,096.
_CROPS_AT_ONCE = 1536


class FeatureSource:
    """A backbone's frozen features of images, cached by content. With no `folder`, nothing is cached."""

    def __init__(self, backbone: Backbone, folder: Path | None) -> None:
        self.backbone = backbone
        self.on_embedded: Callable[[int], None] = lambda count: None
        self.seconds_embedding = 0.0
        self.key = digest([EMBEDDING_VERSION, backbone.image.key, backbone.precision])[:32]
        self._folder = folder
        self._caches: dict[Path, FeatureCache] = {}
        self._ahead: dict[tuple[View | None, bool], dict[str, Tensor]] = {}
        """With no folder, what was embedded ahead waits here until it is read."""
        self._decoded = PixelCache()
        self._cropper: tuple[Sequence[ImageFile], Cropper] | None = None
        self._joined = [FeatureSource(part, folder) for part in backbone.parts if part is not backbone]

    @property
    def parts(self) -> Sequence[FeatureSource]:
        """One for each image encoder. Each has the cache that it would have by itself."""
        return self._joined or [self]

    @property
    def is_cached(self) -> bool:
        return self._folder is not None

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
            self.embed_ahead(files, [view])
            units = [F.normalize(part.features(files, view), dim=-1) for part in self._joined]
            return torch.cat(units, dim=-1) / len(units) ** 0.5
        if self._folder is None:
            ahead = self._ahead.pop((view, projected), {})
            if ahead and all(file.sha256 in ahead for file in files):
                return torch.stack([ahead[file.sha256] for file in files])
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

    def embed_ahead(
        self, files: Sequence[ImageFile], views: Sequence[View | None], projected: bool = True
    ) -> None:
        """Embed views that `features` is about to be asked for, one by one.

        Together they fill whole batches however few the images are, and share each image's decoding.
        """
        if not files or (any(views) and self._room_to_crop()):  # a GPU keeps decoded images, and crops them
            return
        distinct = list({file.sha256: file for file in files}.values())
        at_once = _CROPS_AT_ONCE // (min(len(distinct), SHARD_ROWS) * len(self.parts))
        jobs: dict[Path, Callable[[], None]] = {}
        for some_views in itertools.batched(views, max(1, at_once)):
            missing = set[str]().union(*self._missing_in_parts(distinct, some_views, projected).values())
            for some in itertools.batched(distinct, SHARD_ROWS):
                if missing.isdisjoint(hashes := [file.sha256 for file in some]):
                    continue
                job = partial(self._embed_together, some, some_views, projected)
                if self.is_cached:
                    jobs[self.parts[0].cache(some_views[0], projected).lock_file(hashes)] = job
                else:
                    job()
        share_out(jobs)

    def _embed_together(
        self, files: Sequence[ImageFile], views: Sequence[View | None], projected: bool
    ) -> None:
        missing = self._missing_in_parts(files, views, projected)  # another process may have been first
        wanted = [file for file in files if any(file.sha256 in each for each in missing.values())]
        kinds = {(part, view): (part.backbone.image.preprocess, view) for part, view in missing}
        with self.parts[0]._timed():
            crops = shared_crops(wanted, kinds, missing)
        for part in self.parts:
            part._embed_crops({view: crops[part, view] for view in views}, projected)

    def _missing_in_parts(
        self, files: Sequence[ImageFile], views: Sequence[View | None], projected: bool
    ) -> dict[tuple[FeatureSource, View | None], set[str]]:
        hashes = [file.sha256 for file in files]
        return {(part, view): part._missing(hashes, view, projected) for part in self.parts for view in views}

    def _missing(self, hashes: Sequence[str], view: View | None, projected: bool) -> set[str]:
        if self._folder is None:
            return set(hashes) - self._ahead.get((view, projected), {}).keys()
        return set(self.cache(view, projected).missing(hashes))

    def _embed_crops(self, crops: Mapping[View | None, Mapping[str, Pixels]], projected: bool) -> None:
        if not (every := [pixels for each in crops.values() for pixels in each.values()]):
            return
        with self._timed():
            features = self._run_tower(every, lambda some, _: stack(some), projected)
        for view, rows in zip(crops, features.split([len(each) for each in crops.values()]), strict=True):
            if self._folder is None:
                self._ahead.setdefault((view, projected), {}).update(zip(crops[view], rows, strict=True))
            elif len(rows):
                self.cache(view, projected).add(list(crops[view]), rows)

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
