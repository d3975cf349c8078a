"""Someone else's shots, read from files that name the images."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_json, read_table, read_text
from awe_spec.core.hashing import digest
from awe_spec.data.dataset import Entry, Listing, composed

_MAX_BYTES = 64 << 20
_PATH_COLUMNS = ("path", "impath", "image", "file", "filename")


def list_path(pattern: str, seed: int, k: int) -> str:
    """The file that has this seed's k shots."""
    return pattern.replace("{seed}", str(seed)).replace("{shots}", str(k))


def list_manifest_name(pattern: str, seed: int, k: int) -> str:
    """Two specs may give one dataset different lists."""
    return f"list-{digest(pattern)[:8]}-shots-{k}-seed-{seed}.json"


class ShotLists:
    """Reads lists of one dataset's images. A path may have any folders in front of the dataset's own."""

    def __init__(self, listing: Listing) -> None:
        self._classes, self._sizes = listing.classes, Counter(entry.label for entry in listing.parts["train"])
        self._known = {entry.path: (part, entry) for part in listing.parts for entry in listing.parts[part]}

    def read(self, file: Path, k: int) -> list[list[Entry]]:
        """Each class's k shots, in the file's order. Labels come from the dataset, not from the file."""
        groups: list[list[Entry]] = [[] for _ in self._classes]
        for place, path in _paths_in(file):
            folders = composed(path.strip().replace("\\", "/")).split("/")
            endings = ("/".join(folders[start:]) for start in range(len(folders)))
            if (found := next(filter(None, map(self._known.get, endings)), None)) is None:
                raise DataError(
                    f"{place}: the dataset has no image '{path[:200]}'. End each path as its split does, "
                    f"such as {next(iter(self._known))}."
                )
            part, entry = found
            if part != "train" or entry in groups[entry.label]:
                problem = (
                    "is listed twice" if part == "train" else f"is a {part} image, so it cannot be a shot"
                )
                raise DataError(f"{place}: {entry.path} {problem}. Check that the list is for this split.")
            groups[entry.label].append(entry)
        if uneven := [
            f"{name} ({len(groups[label])})"
            for label, name in enumerate(self._classes)
            if len(groups[label]) != min(k, self._sizes[label])
        ]:
            raise DataError(
                f"{file}: needs {k} images of each class, unlike {first_few(uneven)}. Correct it."
            )
        return groups


def _paths_in(file: Path) -> Iterator[tuple[str, str]]:
    """Each path, after where it stands."""
    if file.suffix.lower() == ".json":
        match read_json(file, _MAX_BYTES):
            case {"train": {"data": list(items)}} | list(items):
                for number, item in enumerate(items, 1):
                    yield (
                        f"{file}: item {number}",
                        str(item.get("impath") if isinstance(item, dict) else item),
                    )
            case _:
                raise DataError(
                    f"{file}: expected a list of paths, or train.data with an impath in each item."
                )
    elif file.suffix.lower() in (".csv", ".tsv"):
        lines = read_table(file, _MAX_BYTES)
        names = [cell.strip().lower() for cell in next(iter(lines.values()), ())]
        column = next((names.index(name) for name in _PATH_COLUMNS if name in names), None)
        for number, cells in list(lines.items())[column is not None :]:
            yield f"{file}:{number}", "".join(cells[column or 0 :][:1])
    elif file.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
        raise DataError(
            f"{file}: a pickle can run code, so it is not read. Save its paths as text, one a line."
        )
    else:
        for number, line in enumerate(read_text(file, _MAX_BYTES).splitlines(), 1):
            if line.strip():
                yield f"{file}:{number}", line
