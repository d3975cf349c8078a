"""Image features on disk, found by image content, so that no image is embedded twice."""

import itertools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from awe_spec.core.hashing import digest
from awe_spec.core.tensor_files import DamagedFileError, load_tensors, save_tensors

SHARD_ROWS = 512
"""Images are embedded and locked in groups of this size, so that processes agree on the locks."""


@lru_cache(maxsize=128)
def _load_shard(shard: Path) -> Tensor:
    return load_tensors(shard)["features"]


def share_out(jobs: Mapping[Path, Callable[[], None]]) -> None:
    """Do each job while holding its lock file. One that another process holds is left until last."""
    waiting = deque((file, False) for file in jobs)
    while waiting:
        file, wait = waiting.popleft()
        try:
            with FileLock(file, blocking=wait):
                jobs[file]()
        except Timeout:
            waiting.append((file, True))


class FeatureCache:
    """A folder of shards that are only ever added, so that processes can read it without locks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: set[Path] = set()
        self._places: dict[str, tuple[Path, int]] = {}

    def missing(self, hashes: Sequence[str]) -> list[str]:
        """The distinct hashes that have no features yet."""
        if any(sha not in self._places for sha in hashes):
            for shard in sorted(set(self.folder.glob("*.safetensors")) - self._shards):
                self._index(shard)
        return [sha for sha in dict.fromkeys(hashes) if sha not in self._places]

    def fill(self, hashes: Sequence[str], embed: Callable[[list[str]], Tensor]) -> None:
        """Add what is missing. Processes that want the same images divide the shards between them."""
        if not (missing := set(self.missing(hashes))):
            return

        def fill_part(part: tuple[str, ...]) -> None:
            if absent := self.missing(part):
                self.add(absent, embed(absent))

        parts = itertools.batched(hashes, SHARD_ROWS)
        share_out({self.lock_file(part): partial(fill_part, part) for part in parts if missing & set(part)})

    def lock_file(self, hashes: Sequence[str]) -> Path:
        """What a process holds while it embeds these images."""
        return self.folder / f"{digest(list(hashes))[:32]}.lock"

    def add(self, hashes: Sequence[str], features: Tensor) -> None:
        shard = self.folder / f"{digest(list(hashes))[:32]}.safetensors"
        ids = torch.frombuffer(bytearray.fromhex("".join(hashes)), dtype=torch.uint8).view(-1, 32)
        save_tensors(shard, {"images": ids, "features": features})
        _load_shard.cache_clear()
        self._index(shard)

    def read(self, hashes: Sequence[str]) -> Tensor:
        """One row per hash. A damaged shard is dropped before DamagedFileError is raised."""
        wanted: dict[Path, list[tuple[int, int]]] = {}
        for position, sha in enumerate(hashes):
            shard, row = self._places[sha]
            wanted.setdefault(shard, []).append((position, row))
        result = torch.empty(0)
        for shard, pairs in wanted.items():
            try:
                features = _load_shard(shard)
            except DamagedFileError:
                self._drop(shard)
                raise
            if not len(result):
                result = torch.empty(len(hashes), features.shape[1])
            positions, rows = torch.tensor(pairs).T
            result[positions] = features[rows]
        return result

    def _index(self, shard: Path) -> None:
        try:
            with safe_open(shard, "np") as file:
                ids = file.get_tensor("images")
        except SafetensorError, FileNotFoundError:
            shard.unlink(missing_ok=True)
            return
        self._shards.add(shard)
        self._places.update((sha.tobytes().hex(), (shard, row)) for row, sha in enumerate(ids))

    def _drop(self, shard: Path) -> None:
        shard.unlink(missing_ok=True)
        self._shards.clear()
        self._places.clear()
