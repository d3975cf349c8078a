"""JSON files in the cache. Each carries a checksum, and one that fails it reads as absent."""

import json
from pathlib import Path
from typing import Any

from awe_spec.core.files import write_bytes
from awe_spec.core.hashing import digest


def write_note(path: Path, content: dict[str, Any], sync: bool = True) -> None:
    """Store a note with its checksum."""
    note = {"checksum": digest([path.name, content]), "content": content}
    write_bytes(path, json.dumps(note).encode(), sync)


def read_note(path: Path) -> dict[str, Any] | None:
    """A note's content, or None if it is absent or damaged."""
    try:
        note = json.loads(path.read_bytes())
        return note["content"] if note["checksum"] == digest([path.name, note["content"]]) else None
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None
