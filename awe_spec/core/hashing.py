"""Content hashes, which agree across platforms and library versions."""

import hashlib
import json
import os
from pathlib import Path

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: object) -> str:
    """The hash of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def matches_checksum(path: Path, checksum: str) -> bool:
    """`checksum` is `algorithm:digits`, in whatever algorithm its publisher chose."""
    algorithm, _, expected = checksum.partition(":")
    header = b"blob %d\0" % path.stat().st_size if algorithm == "git-blob" else b""
    state = hashlib.new("sha1" if header else algorithm, header, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: state).hexdigest() == expected


def file_stamp(path: Path | str) -> str:
    """Changes whenever the file does. The change time catches copies that keep their mtime."""
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
