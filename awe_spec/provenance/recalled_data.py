"""Datasets as their manifests describe them, to judge stored results without the images."""

from dataclasses import dataclass

from awe_spec.core.errors import DataError
from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.images import ImageFile
from awe_spec.data.splits import AbsentSplits, Splits
from awe_spec.results.lock import Basis, PinnedDataset
from awe_spec.spec.fields import Protocol, Spec

_CHOOSE_IMAGES = ("max_shots", "support")


@dataclass(frozen=True)
class RecalledData:
    """The manifests of one of a spec's datasets."""

    name: str
    spec: Spec
    workspace: Workspace

    def stand_in(self, pinned: PinnedDataset | None) -> AbsentSplits:
        """It has the real classes and the real most shots, which is all that settings and prompts rest on."""
        classes = pinned.classes if pinned else list("abcd")
        depth = max((int(key.partition("/")[2]) for key in pinned.draws), default=1) if pinned else 1
        path = self.workspace.splits / self.name / "dataset.json"
        val = read_json(path)["val"]["images"] if path.is_file() else 1
        sizes = {"train": depth * len(classes), "val": val, "test": 1}
        splits = AbsentSplits(self.name, len(classes), sizes, depth, self.spec.protocol.caps)
        splits.classes, splits.has_class_names = classes, pinned is not None
        return splits

    def is_as_pinned_in(self, basis: Basis) -> bool:
        """Whether the spec and the manifests still pick the images that they did then."""
        entry = next(each for each in self.spec.all_sets if each.name == self.name)
        if (
            Protocol.model_validate(basis.spec["protocol"]).caps != self.spec.protocol.caps
            or any(basis.dataset(self.name).get(key) != getattr(entry, key, None) for key in _CHOOSE_IMAGES)
            or (pinned := basis.datasets.get(self.name)) is None
        ):
            return False
        path = self.workspace.splits / self.name / "dataset.json"
        if path.is_file() and not digest(read_json(path)).startswith(pinned.manifest):
            return False
        return all(self._has_draws(pinned, seed) for seed in {key.partition("/")[0] for key in pinned.draws})

    def _has_draws(self, pinned: PinnedDataset, seed: str) -> bool:
        if not (path := self.workspace.splits / self.name / f"seed-{seed}.json").is_file():
            return True
        groups: list[list[ImageFile]] = [[] for _ in pinned.classes]
        try:
            for _, label, image, sha256 in read_json(path)["shots"]:
                groups[label].append(ImageFile(image, sha256))
        except DataError, LookupError, TypeError, ValueError:
            return False
        drawn = Splits({0: groups})
        return all(
            drawn.shots(0, int(key.partition("/")[2])).key.startswith(mark)
            for key, mark in pinned.draws.items()
            if key.partition("/")[0] == seed
        )
