"""Which images are copies of one picture: retagged, re-encoded or resized.

Two thumbnails match if their edges and their colours agree. Edges tell apart what has one plain
background, and colours tell apart what has one shape. Locality-sensitive hashing (Charikar 2002)
proposes a bounded number of pairs for each image, so the time grows with the number of images.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from awe_spec.data.images import ImageFile
from awe_spec.data.thumbnails import thumbnails

# Between unit vectors, where unrelated pictures are about 1.4 apart.
_EDGE_DISTANCE = 0.25
# In levels out of 255: over the whole thumbnail, and at any one place.
_MEAN_DIFFERENCE, _LARGEST_DIFFERENCE = 6, 40
# More versions than this are not copies, but one scene from a fixed camera, whose details matter.
_MOST_VERSIONS = 20
_TABLES, _BITS, _SHARED_BITS, _NEIGHBOURS = 32, 32, 16, 8
_ROWS_AT_ONCE = 4096

type Pairs = NDArray[np.intp]
"""Row numbers, of shape (pairs, 2)."""


def copy_groups(files: Sequence[ImageFile], cache: Path) -> dict[str, str]:
    """For each image's hash, the name of its group of copies: the lowest hash in that group."""
    groups = {file.sha256: file.sha256 for file in files}
    identical: dict[bytes, list[str]] = {}
    for sha, thumbnail in sorted(thumbnails(files, cache).items()):
        identical.setdefault(thumbnail.tobytes(), []).append(sha)
    if identical:
        pixels = np.frombuffer(b"".join(identical), np.uint8).reshape(-1, *thumbnail.shape)
        names: dict[int, str] = {}
        for component, hashes in zip(_components(pixels).tolist(), identical.values(), strict=True):
            groups |= dict.fromkeys(hashes, names.setdefault(component, hashes[0]))
    return groups


def _components(pixels: NDArray[np.uint8]) -> NDArray[np.intp]:
    """A number for each thumbnail, which those joined by a chain of matches share."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs, distances = _matches(pixels)
    limit = _EDGE_DISTANCE
    while True:
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(pixels), len(pixels)))
        components = connected_components(graph, directed=False)[1]
        in_scene = np.bincount(components)[components[pairs[:, 0]]] > _MOST_VERSIONS
        if not in_scene.any():
            return components
        limit = limit / 2 if limit > _EDGE_DISTANCE / 100 else 0
        kept = ~in_scene | (distances < limit)
        pairs, distances = pairs[kept], distances[kept]


def _matches(pixels: NDArray[np.uint8]) -> tuple[Pairs, NDArray[np.float32]]:
    """The pairs that match, and the distance between the edges of each."""
    edges = np.concatenate([_edges(pixels[rows]) for rows in _chunks(len(pixels))])
    pairs = _candidates(edges)
    distances, matched = np.empty(len(pairs), np.float32), np.empty(len(pairs), bool)
    for rows in _chunks(len(pairs)):
        first, second = pairs[rows].T
        distances[rows] = np.linalg.norm(edges[first] - edges[second], axis=1)
        differences = np.abs(pixels[first].astype(np.int16) - pixels[second]).reshape(len(first), -1)
        matched[rows] = (
            (distances[rows] < _EDGE_DISTANCE)
            & (differences.mean(1) <= _MEAN_DIFFERENCE)
            & (differences.max(1) <= _LARGEST_DIFFERENCE)
        )
    return pairs[matched], distances[matched]


def _edges(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The steps in brightness between neighbouring pixels, as a unit vector. Zero for a flat image."""
    brightness = pixels @ np.array([0.299, 0.587, 0.114], np.float32)
    steps = np.concatenate([np.diff(brightness, axis=axis).reshape(len(pixels), -1) for axis in (1, 2)], 1)
    return steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(min=1e-6)


def _candidates(edges: NDArray[np.float32]) -> Pairs:
    """Pairs that lie on the same side of many random planes, as near vectors do."""
    count, width = edges.shape
    # A flat image has no edges to recognise it by, so it matches only an identical thumbnail.
    rows = np.flatnonzero(edges.any(1))
    found = []
    for table in range(_TABLES):
        # From a hash, because a library's random generator may change between its versions.
        noise = np.frombuffer(hashlib.shake_256(bytes([table])).digest(width * _BITS), np.uint8)
        planes = noise.reshape(width, _BITS).astype(np.float32) - 127.5
        codes = ((edges @ planes > 0) @ (1 << np.arange(_BITS, dtype=np.int64)))[rows]
        order = np.argsort(codes, kind="stable")
        ranked, buckets = rows[order], codes[order] >> (_BITS - _SHARED_BITS)
        for step in range(1, _NEIGHBOURS + 1):
            shared = buckets[:-step] == buckets[step:]
            first, second = ranked[:-step][shared], ranked[step:][shared]
            found.append(np.minimum(first, second) * count + np.maximum(first, second))
    return np.stack(np.divmod(np.unique(np.concatenate(found)), count), 1)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))
