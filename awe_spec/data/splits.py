"""A dataset ready for an experiment: nested shots, a validation set and a test set."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import AbsentImages, Entry, ImageSet, Listing
from awe_spec.data.draws import draw_stratified
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.images import ImageFile
from awe_spec.data.manifests import Manifests
from awe_spec.data.text import spoken

type Draw = tuple[int, int]
"""A seed, and the number of shots that its images are for."""
ANY_SHOTS = 0
"""In a draw, says that the first k images of a class are its k shots, for every k."""


class Splits:
    """A dataset's classes, nested shots for each seed, validation set and test set."""

    name: str
    classes: list[str]
    synsets: list[list[str]]
    depth: int
    """The most shots that any class has been drawn."""
    departures: Sequence[str] = ()
    """How a catalogue dataset differs from its published version."""
    class_sizes: list[int]
    """Training images per class."""
    val: ImageSet
    test: ImageSet
    support = ImageSet((), ())
    capped: bool
    """Whether a cap left out any test image."""
    val_capped: bool
    digest: str
    has_class_names = True
    """False where `classes` only holds their places."""

    def __init__(self, draws: Mapping[Draw, Sequence[Sequence[ImageFile]]]) -> None:
        """For each draw, each class's training images in order."""
        self._draws = draws
        self._sets: dict[tuple[int, ...], ImageSet] = {}

    @property
    def root_name(self) -> str:
        """The name of the dataset that this is, or is a part of."""
        return self.name.partition("/")[0]

    @property
    def unlabelled(self) -> ImageSet:
        """What a method that learns from unlabelled images is given, without the labels."""
        return self.test

    def shots(self, seed: int, k: int) -> ImageSet:
        """The first k images of every class, the first of each class first."""
        return self._between(seed, k, 0, k)

    def divide(self, seed: int, k: int, first: int) -> tuple[ImageSet, ImageSet]:
        """The k shots in two parts, of which the former is the draw of `first` shots.

        A class with fewer than k images is divided in the same proportion, so that both parts have it.
        """
        return self._between(seed, k, 0, first), self._between(seed, k, first, k)

    def _between(self, seed: int, k: int, start: int, stop: int) -> ImageSet:
        if (seed, k, start, stop) not in self._sets:
            groups = [group[:k] for group in self._draws.get((seed, k)) or self._draws[seed, ANY_SHOTS]]
            chosen = sorted(
                (rank, label)
                for label, group in enumerate(groups)
                for rank in range(math.ceil(len(group) * start / k), math.ceil(len(group) * stop / k))
            )
            self._sets[seed, k, start, stop] = ImageSet(
                [groups[label][rank] for rank, label in chosen], [label for _, label in chosen]
            )
        return self._sets[seed, k, start, stop]

    def refuse_copies(
        self, test: ImageSet, only_support: bool = False, undrawn: Iterable[ImageFile] = ()
    ) -> None:
        """Raise if any image of a test set is also one that this dataset trains or validates on.

        `undrawn` is read only then, to list also the copies that another draw would run into.
        """
        tested = {file.sha256: file for file in test.files}
        shots = (file for groups in self._draws.values() for group in groups for file in group)
        used = (*self.support.files, *(() if only_support else (*self.val.files, *shots)))
        if any(file.sha256 in tested for file in used):
            copies = sorted({file for file in (*used, *undrawn) if file.sha256 in tested})
            raise DataError(
                "".join(
                    f"{file.path} is the same image as the test image {tested[file.sha256].path}\n"
                    for file in copies
                )
                + f"Copies of test images would inflate accuracy. Remove one of each pair ({len(copies)} in "
                f"all), or set `allow_duplicates: true` on {self.name}."
            )

    def refuse_two_labels(self) -> None:
        drawn = [self.shots(seed, k or self.depth) for seed, k in self._draws]
        first: dict[str, tuple[ImageFile, int]] = {}
        for images in (self.val, self.test, *drawn):
            for file, label in zip(images.files, images.labels, strict=True):
                if first.setdefault(file.sha256, (file, label))[1] != label:
                    raise DataError(
                        f"{first[file.sha256][0].path} and {file.path} are the same image in two classes. "
                        f"Remove one, or set `allow_duplicates: true` on {self.name}."
                    )

    def shortfall(self, k: int) -> int:
        return sum(k - min(k, size, self.depth) for size in self.class_sizes)

    def columns_in(self, trained_on: Splits) -> list[list[int]]:
        """For each class of this test set, the labels that count as it in a model of another dataset."""
        if not (self.digest and trained_on.digest):
            return []
        by_synset = bool(self.synsets and trained_on.synsets)
        mine, theirs = (
            each.synsets if by_synset else [[spoken(name).casefold()] for name in each.classes]
            for each in (self, trained_on)
        )
        labels: dict[str, list[int]] = {}
        for label, (key, *_) in enumerate(theirs):
            labels.setdefault(key, []).append(label)
        if lacking := [
            name for name, keys in zip(self.classes, mine, strict=True) if not labels.keys() >= set(keys)
        ]:
            raise DataError(
                f"{self.name} has classes that {trained_on.name} does not: {first_few(lacking)}. "
                "Rename or remove them."
            )
        return [[label for key in keys for label in labels[key]] for keys in mine]


class PinnedSplits(Splits):
    """Real images, checked against the manifests."""

    def __init__(
        self,
        name: str,
        listing: Listing,
        manifests: Manifests,
        hashes: HashCache,
        draw: Callable[[int], Mapping[Draw, list[list[Entry]]]],
        depth: int,
        caps: Mapping[str, int | None],
    ) -> None:
        """`draw` gives the shots, once it is told the most that any class can have."""
        self.name, self.classes, self.synsets = name, listing.classes, listing.synsets
        counts = Counter(entry.label for entry in listing.parts["train"])
        self.class_sizes = [counts[label] for label in range(len(self.classes))]
        self.depth = min(depth, max(self.class_sizes))
        self.digest = manifests.pin_dataset()
        draws = draw(self.depth) if depth else {}
        held = {
            part: draw_stratified(listing.parts[part], len(self.classes), caps[part])
            for part in ("val", "test")
        }
        self.val_capped, self.capped = (
            len(entries) < len(listing.parts[part]) for part, entries in held.items()
        )
        used = sorted(
            {entry for groups in (*draws.values(), held.values()) for group in groups for entry in group}
        )
        files = dict(zip(used, hashes.identify(entry.path for entry in used), strict=True))
        super().__init__(
            {key: [[files[entry] for entry in group] for group in groups] for key, groups in draws.items()}
        )
        # Ordered by content, because the order of paths would give the labels away.
        ordered = (sorted(entries, key=lambda entry: files[entry].sha256) for entries in held.values())
        self.val, self.test = (
            ImageSet([files[entry] for entry in entries], [entry.label for entry in entries])
            for entries in ordered
        )


class AbsentSplits(Splits):
    """Known only by its sizes, so that a plan can be made before anything is downloaded."""

    has_class_names = False

    def __init__(
        self, name: str, classes: int, sizes: dict[str, int], depth: int, caps: Mapping[str, int | None]
    ) -> None:
        super().__init__({})
        self.name, self.digest, self.synsets = name, "", []
        self.capped = self.val_capped = False
        self.classes = [f"{name} {label}" for label in range(classes)]
        self.class_sizes = [sizes["train"] // classes] * classes
        self.depth = min(depth, self.class_sizes[0])
        self.val, self.test = (
            AbsentImages(f"{name} {part}", min(sizes[part], caps[part] or sizes[part]))
            for part in ("val", "test")
        )

    def _between(self, seed: int, k: int, start: int, stop: int) -> ImageSet:
        return AbsentImages(f"{self.name} {seed}", (stop - start) * len(self.classes), start)
