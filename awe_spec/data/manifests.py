"""The files under registry/splits/ that pin a dataset and its k-shot draws."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_versioned, write_json
from awe_spec.core.hashing import digest
from awe_spec.data.dataset import Entry, Listing
from awe_spec.data.draws import draw_shots
from awe_spec.data.hash_cache import HashCache

MANIFEST_VERSION = 1
# Four hex digits an image are enough to say which one changed. The digest is what proves none did.
_MARK, _MARKS_A_LINE = 4, 25


class Manifests:
    """Checks a dataset against its manifests, and collects those that are new or have grown.

    With `fresh`, the dataset as it is now becomes the pinned one. A seed keeps those of its stored shots
    that are still training images, in their order.
    """

    def __init__(self, name: str, listing: Listing, folder: Path, hashes: HashCache, fresh: bool) -> None:
        self._name, self._listing, self._folder, self._hashes, self._fresh = (
            name,
            listing,
            folder,
            hashes,
            fresh,
        )
        self._documents: dict[Path, dict[str, Any]] = {}

    def pin_dataset(self) -> str:
        """Check the classes, the training list and every val and test image. Returns a digest."""
        listing, path = self._listing, self._folder / "dataset.json"
        current: dict[str, Any] = {
            "version": MANIFEST_VERSION,
            "dataset": self._name,
            "classes": listing.classes,
        }
        for part, entries in listing.parts.items():
            current[part] = {"images": len(entries), "listing": digest(entries)}
            if part != "train":
                hashes = [file.sha256 for file in self._hashes.identify(entry.path for entry in entries)]
                current[part]["content"] = digest(hashes)
                marks = [sha[:_MARK] for sha in hashes]
                current[f"{part}_marks"] = [
                    "".join(marks[i : i + _MARKS_A_LINE]) for i in range(0, len(marks), _MARKS_A_LINE)
                ]
        stored = self._stored(path)
        if stored and stored != current:
            raise self._mismatch(path, self._difference(stored, current))
        self._documents[path] = current
        return digest(current)

    def draw(self, seed: int, depth: int) -> list[list[Entry]]:
        """Each class's shots in order. Stored shots are kept, and more are added if needed."""
        listing, path = self._listing, self._folder / f"seed-{seed}.json"
        stored = self._stored(path)
        drawn = self._surviving_shots(path, depth) if self._fresh else [[] for _ in listing.classes]
        pinned = {}
        try:
            for _, label, image, sha in stored["shots"] if stored else []:
                drawn[label].append(Entry(image, label))
                pinned[image] = sha
            stored_depth = int(stored["depth"]) if stored else 0
        except KeyError, IndexError, TypeError, ValueError:
            raise self._mismatch(path, "its rows are not [shot, label, path, sha256]") from None
        if strays := {entry for group in drawn for entry in group}.difference(listing.parts["train"]):
            raise self._mismatch(
                path, f"not in the training split: {first_few(sorted(entry.path for entry in strays))}"
            )
        if depth > stored_depth:
            for group, order in zip(
                drawn, draw_shots(listing.parts["train"], len(drawn), seed, depth), strict=True
            ):
                taken = set(group)
                group += [entry for entry in order if entry not in taken][: depth - len(group)]
        rows = sorted((rank, label, image) for group in drawn for rank, (image, label) in enumerate(group, 1))
        files = self._hashes.identify(image for _, _, image in rows)
        shots = [[*row, file.sha256] for row, file in zip(rows, files, strict=True)]
        if changed := [
            row[2]
            for row, file in zip(rows, files, strict=True)
            if pinned.get(row[2], file.sha256) != file.sha256
        ]:
            raise self._mismatch(path, f"changed: {first_few(changed)}")
        header = {
            "version": MANIFEST_VERSION,
            "dataset": self._name,
            "seed": seed,
            "depth": max(depth, stored_depth),
        }
        self._documents[path] = header | {"columns": "shot, label, path, sha256", "shots": shots}
        return drawn

    def pin_list(self, name: str, source: Path, groups: list[list[Entry]]) -> list[list[Entry]]:
        """Check shots that were read from a list against the manifest of this name, and hand them back."""
        path = self._folder / name
        rows = sorted(
            (rank, label, image) for group in groups for rank, (image, label) in enumerate(group, 1)
        )
        files = self._hashes.identify(image for _, _, image in rows)
        shots = [[*row, file.sha256] for row, file in zip(rows, files, strict=True)]
        if (stored := self._stored(path)) and stored.get("shots") != shots:
            raise self._mismatch(path, f"{source} lists other images, or they have changed")
        header = {"version": MANIFEST_VERSION, "dataset": self._name, "list": source.name}
        self._documents[path] = header | {"columns": "shot, label, path, sha256", "shots": shots}
        return groups

    def add(self, name: str, document: dict[str, Any]) -> None:
        self._documents[self._folder / name] = document

    def write(self) -> None:
        for path in sorted(self._folder.glob("seed-*.json")) if self._fresh else ():
            with suppress(DataError, KeyError):  # other specs' draws are pinned afresh too
                earlier = read_versioned(path, MANIFEST_VERSION)
                self.draw(
                    earlier["seed"], max(earlier["depth"], self._documents.get(path, {}).get("depth", 0))
                )
        for path, document in self._documents.items():
            write_json(path, document)

    def _stored(self, path: Path) -> dict[str, Any] | None:
        return read_versioned(path, MANIFEST_VERSION) if path.is_file() and not self._fresh else None

    def _surviving_shots(self, path: Path, depth: int) -> list[list[Entry]]:
        """Labels are looked up again, since a new class renumbers those after it."""
        labels = dict(self._listing.parts["train"])
        drawn: list[list[Entry]] = [[] for _ in self._listing.classes]
        with suppress(DataError, KeyError, TypeError, ValueError):  # what is missing or damaged is redrawn
            for _, _, image, _ in read_versioned(path, MANIFEST_VERSION)["shots"]:
                if image in labels:
                    label = labels.pop(image)
                    drawn[label].append(Entry(image, label))
        return [group[:depth] for group in drawn]

    def _difference(self, stored: dict[str, Any], current: dict[str, Any]) -> str:
        if stored.get("classes") != current["classes"]:
            return "the classes differ"
        for part, entries in self._listing.parts.items():
            then, now = stored.get(part, {}), current[part]
            if then.get("listing") != now["listing"]:
                return (
                    f"the {part} split lists other images or labels ({now['images']} images, and "
                    f"{then.get('images')} before)"
                )
            if then != now:
                old, new = ("".join(each.get(f"{part}_marks", [])) for each in (stored, current))
                spans = (slice(i * _MARK, (i + 1) * _MARK) for i in range(len(entries)))
                changed = [
                    entry.path for entry, span in zip(entries, spans, strict=True) if old[span] != new[span]
                ]
                return f"changed: {first_few(changed) or f'an image of the {part} split'}"
        return "the manifest was edited"

    def _mismatch(self, path: Path, what: str) -> DataError:
        return DataError(
            f"{self._listing.folder} does not match {path}: {what}. Restore the data, or accept it "
            f"as a new version with `awe-spec splits SPEC --accept {self._name}`."
        )
