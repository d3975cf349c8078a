"""Writes that leave either the whole new file or the old one, and reads of users' text."""

import csv
import io
import json
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from awe_spec.core.errors import AweSpecError, DataError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 so that no reader sees half of it."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes, sync: bool = True) -> None:
    """A file that already has this content is left untouched. With `sync` it waits for the disk."""
    if path.is_file() and path.read_bytes() == content:
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def link(source: Path, target: Path) -> None:
    """Give a file a second name. Only across file systems does that cost a copy."""
    if target.exists() and target.samefile(source):
        return
    with replacing(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Write each item of a top-level list or mapping on one line, so that diffs stay readable."""

    def line(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def section(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {line(item)}" for item in value) + "\n ]"
        if isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"  {line(k)}: {line(v)}" for k, v in value.items()) + "\n }"
        return line(value)

    body = ",\n".join(f" {line(key)}: {section(value)}" for key, value in document.items())
    write_text(path, "{\n" + body + "\n}\n")


def read_limited(path: Path, max_bytes: int, error: type[AweSpecError]) -> bytes:
    """A file's bytes. One that is too large or unreadable raises `error`."""
    try:
        if path.stat().st_size > max_bytes:
            raise error(f"{path}: larger than the limit of {max_bytes >> 20} MB. Is it the right file?")
        return path.read_bytes()
    except OSError as cause:
        raise error(f"{path}: cannot be read ({cause.strerror}). Check the path.") from None


def read_text(path: Path, max_bytes: int) -> str:
    """In UTF-8, or in the UTF-16 that Windows programs may write."""
    content = read_limited(path, max_bytes, DataError)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as cause:
        line = content[: cause.start].count(b"\n") + 1
        raise DataError(f"{path}:{line}: is not UTF-8 text. Save it as UTF-8.") from None


def read_table(path: Path, max_bytes: int) -> dict[int, list[str]]:
    """The cells of a CSV file's lines that are not blank, by line number. Semicolons or tabs will also do."""
    text = read_text(path, max_bytes)
    first = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t", key=first.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return {reader.line_num: cells for cells in reader if any(map(str.strip, cells))}  # noqa: B035
    except csv.Error as cause:
        raise DataError(f"{path}:{reader.line_num}: is not CSV ({cause}). Save it as CSV.") from None


def read_json(path: Path, max_bytes: int = 512 << 20) -> Any:
    """Parse a JSON file. A repeated key is an error, since one of its values would be lost."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise DataError(f"{path}: the key '{key}' appears twice. Keep one.")
        return result

    try:
        return json.loads(read_limited(path, max_bytes, DataError), object_pairs_hook=mapping)
    except json.JSONDecodeError as cause:
        raise DataError(
            f"{path}:{cause.lineno}: not valid JSON ({cause.msg}). "
            "JSON has no comments, code fences or trailing commas."
        ) from None
    except UnicodeDecodeError:
        raise DataError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise DataError(f"{path}: nested too deeply. Is it the right file?") from None


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Read one of this package's own JSON formats."""
    document = read_json(path)
    found = document.get("version") if isinstance(document, dict) else None
    if not isinstance(found, int):
        raise DataError(f"{path}: has no format version. Restore it from version control.")
    if found > version:
        raise DataError(f"{path}: format {found} is newer than this awe-spec reads. Upgrade awe-spec.")
    return dict(document)
