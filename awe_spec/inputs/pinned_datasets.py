"""Opening the datasets that a spec names, and refusing those that cannot serve it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import fetch_missing
from awe_spec.data.catalogue.layouts import departures, list_catalogued
from awe_spec.data.dataset import Entry, Listing
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.images import ImageFile
from awe_spec.data.manifests import Manifests
from awe_spec.data.own import STORED_SPLIT_VERSION, list_own, list_own_test_set
from awe_spec.data.shot_lists import ShotLists, list_manifest_name, list_path
from awe_spec.data.split_file import split_document
from awe_spec.data.splits import ANY_SHOTS, AbsentSplits, Draw, PinnedSplits, Splits
from awe_spec.data.support import retrieval_pool, support_set
from awe_spec.spec.fields import DatasetEntry, EvalSet, Retrieval, Spec

log = logging.getLogger(__name__)


def open_datasets(
    entries: Sequence[EvalSet], spec: Spec, workspace: Workspace, *, commit: bool, accept: Sequence[str] = ()
) -> dict[str, Splits]:
    """Check each against its manifests. `commit` fetches missing data and stores new manifests.

    Those named in `accept` are taken as they are now, in place of what the manifests say.
    """
    if commit:
        fetch_missing([catalogue()[each.name] for each in entries if not each.images], workspace.data)
    opened = {}
    for each in entries:
        with workspace.mutex(f"dataset-{each.name}") if commit else nullcontext():
            opened[each.name] = _open(each, spec, workspace, commit, each.name in accept)
    for dataset in (each for each in entries if isinstance(each, DatasetEntry) and not each.allow_duplicates):
        for shifted in (each for each in dataset.eval_sets if each.name in opened):
            opened[dataset.name].refuse_copies(opened[shifted.name].test, only_support=not shifted.images)
        for target in (each for each in dataset.transfer_to if each.name in opened):
            opened[dataset.name].refuse_copies(
                opened[target.name].test, not (target.images or dataset.images)
            )
    for source in spec.sources_of(spec.entries):
        for tested in (each for each in entries if each.name != source.name and each not in spec.sources):
            if source.name in opened and (source.images or tested.images) and not source.allow_duplicates:
                opened[source.name].refuse_copies(opened[tested.name].test)
    return opened


def _open(dataset: EvalSet, spec: Spec, workspace: Workspace, write: bool, accept: bool) -> Splits:
    protocol, unusual = spec.protocol, []
    asked = max(spec.shots_from(dataset.name), default=0)
    depth = min(asked, dataset.max_shots or asked) if isinstance(dataset, DatasetEntry) else 0
    if dataset.images:
        listing = _list_own(dataset, dataset.images, spec, workspace, accept)
    else:
        entry = catalogue()[dataset.name]
        if entry.missing(workspace.data):
            return AbsentSplits(entry.name, entry.classes, entry.sizes, depth, protocol.caps)
        listing = list_catalogued(entry, workspace)
        if unusual := departures(entry, listing, workspace):
            log.warning(
                "%s is not the published version, and its results will say so: %s.",
                entry.name,
                "; ".join(unusual),
            )
    if not listing.parts["test"]:
        raise DataError(
            f"{dataset.name} has no test images. Add more images to each class, or list some under `test` "
            "in its split."
        )
    hashes = HashCache(listing.folder, workspace.cache)
    manifests = Manifests(dataset.name, listing, workspace.splits / dataset.name, hashes, fresh=accept)

    def draw(most: int) -> dict[Draw, list[list[Entry]]]:
        if isinstance(dataset, DatasetEntry) and dataset.shot_lists:
            return _listed_shots(
                dataset.shot_lists,
                sorted({min(k, most) for k in spec.shots_from(dataset.name)}),
                spec,
                listing,
                manifests,
            )
        return {(seed, ANY_SHOTS): manifests.draw(seed, depth) for seed in protocol.seeds}

    splits = PinnedSplits(dataset.name, listing, manifests, hashes, draw, depth, protocol.caps)
    splits.departures = unusual
    hashes.save()
    _check_shots(splits, min(depth, 1) if protocol.short_classes == "allow" else depth)
    if isinstance(dataset, DatasetEntry):
        if isinstance(dataset.support, Retrieval):
            folder, count = spec.locate(dataset.support.retrieve_from), dataset.support.per_class
            scored = [*splits.val.files, *splits.test.files]
            splits.support = retrieval_pool(folder, count, scored, workspace.cache)
        elif dataset.support:
            splits.support = support_set(spec.locate(dataset.support), splits.classes, workspace.cache)
        if not dataset.allow_duplicates:
            undrawn = _training_files(listing, hashes) if dataset.images else ()
            splits.refuse_copies(splits.test, not dataset.images, undrawn)
            if dataset.images:
                splits.refuse_two_labels()
        if dataset.images and not dataset.split:
            manifests.add("split.json", {"version": STORED_SPLIT_VERSION} | split_document(listing))
    if write:
        manifests.write()
    return splits


def _listed_shots(
    pattern: str, shots: list[int], spec: Spec, listing: Listing, manifests: Manifests
) -> dict[Draw, list[list[Entry]]]:
    files = {
        (seed, k): spec.locate(list_path(pattern, seed, k)) for seed in spec.protocol.seeds for k in shots
    }
    if len(set(files.values())) < len(files):
        raise DataError(
            f"{pattern}: each seed and number of shots needs a list of its own. "
            "Put {seed} and {shots} in `shot_lists`."
        )
    lists = ShotLists(listing)
    return {
        (seed, k): manifests.pin_list(list_manifest_name(pattern, seed, k), file, lists.read(file, k))
        for (seed, k), file in files.items()
    }


def _list_own(dataset: EvalSet, images: str, spec: Spec, workspace: Workspace, accept: bool) -> Listing:
    split = spec.locate(dataset.split) if dataset.split else None
    if not (split or isinstance(dataset, DatasetEntry)):
        return list_own_test_set(spec.locate(images))
    stored = workspace.splits / dataset.name / "split.json"
    return list_own(spec.locate(images), split, stored, workspace.cache, accept=accept)


def _training_files(listing: Listing, hashes: HashCache) -> Iterator[ImageFile]:
    """A generator, so that nothing is hashed unless it is read."""
    yield from hashes.identify(entry.path for entry in listing.parts["train"])


def _check_shots(splits: Splits, needed: int) -> None:
    if short := [
        f"{name} ({size})"
        for name, size in zip(splits.classes, splits.class_sizes, strict=True)
        if size < needed
    ]:
        remedy = "Ask for fewer shots, or set protocol.short_classes to allow." if needed > 1 else "Add some."
        raise DataError(
            f"{splits.name}: too few training images for {needed} shots in {first_few(short)}. {remedy}"
        )
