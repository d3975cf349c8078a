"""Getting a catalogue dataset into the data root, from its mirrors or from the user's archives."""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from awe_spec.core.errors import DataError, root_cause
from awe_spec.core.hashing import digest, matches_checksum
from awe_spec.core.units import size_text
from awe_spec.data.catalogue.archives import unpack
from awe_spec.data.catalogue.entries import CatalogueEntry, Download
from awe_spec.data.catalogue.imagenet import sort_validation_images

log = logging.getLogger(__name__)

_RETRIES, _TIMEOUT_SECONDS = 3, 60


def fetch_missing(entries: Sequence[CatalogueEntry], root: Path) -> None:
    """Whatever only the user can fetch is reported first, before anything is downloaded."""
    absent = [entry for entry in {entry.name: entry for entry in entries}.values() if entry.missing(root)]
    if by_hand := [entry for entry in absent if entry.steps]:
        raise DataError("\n".join(_advice(entry, root, []) for entry in by_hand))
    if absent:
        _check_disk(absent, root)
        size = sum(download_bytes(entry, root) for entry in absent)
        log.info(
            "Downloading %s into %s: about %s",
            ", ".join(entry.name for entry in absent),
            root,
            size_text(size),
        )
    for entry in absent:
        fetch(entry, root)


def disk_needed(entries: Sequence[CatalogueEntry], root: Path) -> int:
    """The bytes under `root` that `fetch_missing` needs: each archive, and as much again to unpack it.

    Images hardly compress. What an interrupted download has already fetched is not counted twice.
    """
    needed = 0
    for entry in {entry.name: entry for entry in entries}.values():
        if entry.missing(root) and not entry.steps:
            size = download_bytes(entry, root)
            begun = (file for file in (root / ".downloads" / entry.name).glob("*") if file.is_file())
            needed += 2 * size - min(size, max((file.stat().st_size for file in begun), default=0))
    return needed


def _check_disk(entries: Sequence[CatalogueEntry], root: Path) -> None:
    existing = next(folder for folder in (root, *root.absolute().parents) if folder.exists())
    needed, free = disk_needed(entries, root), shutil.disk_usage(existing).free
    if needed > free:
        raise DataError(
            f"{root}: downloading and unpacking {', '.join(entry.name for entry in entries)} needs about "
            f"{size_text(needed)} of disk, and {size_text(free)} is free. Free some, or name another data "
            "root with --data."
        )


def download_bytes(entry: CatalogueEntry, root: Path) -> int:
    """How much is still to be downloaded for this dataset."""
    return 10**6 * (1 if entry.missing(root) == [entry.split] else entry.megabytes or 0)


def fetch(entry: CatalogueEntry, root: Path, archives: Sequence[Path] = ()) -> None:
    """Add the paths that are missing. Those already there are never touched."""
    if not entry.missing(root):
        return
    work = root / ".downloads" / entry.name
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise DataError(
            f"{root}: has no {entry.name}, and cannot be written to ({cause.strerror}). "
            "Name another data root with --data."
        ) from None
    failures: list[str] = []
    with FileLock(root / ".downloads" / f"{entry.name}.lock"):
        for download, source in _candidates(entry, archives):
            missing = entry.missing(root)
            if download.serves not in missing and not set(download.provides) & set(missing):
                continue
            file = source if isinstance(source, Path) else work / f"{digest(source)[:8]}-{download.file}"
            try:
                if isinstance(source, str):
                    _download_and_check(source, file, download)
                _install(entry, download, file, root / entry.folder, work / "unpacked")
            except DataError as cause:
                failures.append(f"{source}: {cause}")
                log.info("Failed: %s", failures[-1])
            if isinstance(source, str):
                file.unlink(missing_ok=True)  # an unfinished one has another name, and stays to be resumed
        if entry.missing(root):
            raise DataError(_advice(entry, root, failures))
        shutil.rmtree(work, ignore_errors=True)


def _candidates(entry: CatalogueEntry, archives: Sequence[Path]) -> Iterator[tuple[Download, Path | str]]:
    supplied = [(_recognise(entry, archive), archive) for archive in archives]
    yield from sorted(supplied, key=lambda pair: entry.downloads.index(pair[0]))
    yield from ((download, url) for download in entry.downloads for url in download.urls)


def _recognise(entry: CatalogueEntry, archive: Path) -> Download:
    """By checksum, whatever it is called. Only a file with no published checksum goes by name."""
    if not archive.is_file():
        raise DataError(f"{archive}: no such file. Check the path.")
    for download in sorted(entry.downloads, key=lambda each: (not each.checksum, each.file != archive.name)):
        if (
            matches_checksum(archive, download.checksum)
            if download.checksum
            else download.file == archive.name
        ):
            return download
    known = ", ".join(dict.fromkeys(download.file for download in entry.downloads)) or "none"
    raise DataError(
        f"{archive}: its checksum is not that of any file of {entry.name} ({known}). Fetch it again."
    )


def download_file(url: str, file: Path) -> None:
    """Fetch a URL into a file, resuming an earlier try."""
    import gdown  # it follows redirects, resumes, and gets past Google Drive's confirmation page
    from requests import RequestException

    log.info("Fetching %s", url)
    try:
        gdown.download(
            url,
            str(file),
            quiet=not sys.stderr.isatty(),
            resume=True,
            use_cookies=False,
            timeout=_TIMEOUT_SECONDS,
            retries=_RETRIES,
        )
    except (gdown.exceptions.DownloadError, RequestException) as cause:
        raise DataError(root_cause(cause)) from None


def _download_and_check(url: str, file: Path, download: Download) -> None:
    download_file(url, file)
    with file.open("rb") as content:
        if content.read(512).lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise DataError("it sent a web page in place of the file")
    if download.checksum and not matches_checksum(file, download.checksum):
        raise DataError("the checksum is wrong")


def _install(entry: CatalogueEntry, download: Download, file: Path, folder: Path, scratch: Path) -> None:
    """Each path appears by one rename, so that a dataset is never half there."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        if download.provides == [download.file]:
            shutil.copyfile(file, scratch / download.file)
        else:
            unpack(file, scratch)
        for inner in sorted(scratch.rglob(download.inner)) if download.inner else ():
            unpack(inner, inner.with_name(inner.name.partition(".")[0]))
            inner.unlink()
        if download.sort_with_devkit:
            sort_validation_images(scratch, folder / "devkit")
        for path in (each for each in download.provides if not (folder / each).exists()):
            found = _find(scratch, download.rename.get(path, path))
            if (checksum := entry.checksum_of(path)) and not matches_checksum(found, checksum):
                raise DataError(f"its {path} is not the published one")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(found, folder / path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _find(folder: Path, name: str) -> Path:
    for depth in range(4):
        for found in [folder] if name == "." else sorted(folder.glob("*/" * depth + name)):
            if "__MACOSX" not in found.parts:
                return found
    raise DataError(f"it has no {name}")


def _advice(entry: CatalogueEntry, root: Path, failures: list[str]) -> str:
    missing = set(entry.missing(root))
    lines = [f"{root / entry.folder}: {entry.name} lacks {', '.join(sorted(missing))}.", *failures]
    lines += [
        "If you have it elsewhere, name that data root with --data or AWE_SPEC_DATA. Otherwise:",
        *filter(None, [entry.steps]),
    ]
    files = []
    for download in entry.downloads:
        if download.serves in missing or missing & set(download.provides):
            missing -= set(download.provides)
            files.append(download.file)
            lines.append(
                f"Download {download.file}"
                + (f" from {' or '.join(download.urls)}" if download.urls else ".")
            )
    if files:
        lines.append(
            f"Then run: awe-spec data get {entry.name} " + " ".join(f"--archive {file}" for file in files)
        )
    return "\n  ".join(lines)
