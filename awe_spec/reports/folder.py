"""Writing a report into a folder that may also hold a user's files, or an earlier report's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from awe_spec.core.errors import AweSpecError, first_few
from awe_spec.core.files import write_bytes
from awe_spec.core.hashing import file_digest
from awe_spec.core.notes import read_note, write_note

_INDEX = ".awe-spec-report.json"
_FIGURES = ("accuracy.*", "accuracy-*", "alpha-*", "rules-*", "robustness-*", "curves-*")
_GENERATED = ("index.html", "tables.*", "against-paper.*", *_FIGURES)


def write_report(folder: Path, contents: Mapping[str, bytes], edition: str, own_folder: bool) -> None:
    """Write these files, and remove those that were made from another `edition` of the results.

    An index in the folder says which files a report wrote. No other is replaced or removed, nor is one
    that was edited since. In the workspace's `own_folder`, a report's names alone mark its files.
    """
    index = read_note(folder / _INDEX) or {}
    earlier = {
        name: index.get(name, ["", ""])[1]
        for name, path in ((path.name, path) for path in folder.glob("*") if path.is_file())
        if (own_folder and any(map(path.match, _GENERATED)))
        or (name in index and index[name][0] == file_digest(path))
    }
    foreign = [name for name in contents.keys() - earlier.keys() if (folder / name).exists()]
    if foreign := [name for name in sorted(foreign) if (folder / name).read_bytes() != contents[name]]:
        raise AweSpecError(
            f"{folder}: the report would replace {first_few(foreign)}, which it did not write or which "
            "has been edited. Move that away, or name another folder with --out."
        )
    kept = {name: index[name] for name, made_from in earlier.items() if made_from == edition}
    for name in earlier.keys() - kept.keys() - contents.keys():
        (folder / name).unlink()
    for name, content in contents.items():
        write_bytes(folder / name, content)
    written = {name: [hashlib.sha256(content).hexdigest(), edition] for name, content in contents.items()}
    write_note(folder / _INDEX, kept | written)
