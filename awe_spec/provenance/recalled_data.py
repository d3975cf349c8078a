"""Datasets as their manifests describe them, to judge stored results without the images."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from awe_spec.core.errors import DataError
from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.data.images import ImageFile
from awe_spec.data.shot_lists import list_manifest_name
from awe_spec.data.splits import ANY_SHOTS, AbsentSplits, Splits
from awe_spec.results.lock import Basis, PinnedDataset
from awe_spec.spec.fields import Protocol, Spec

_CHOOSE_IMAGES = ("max_shots", "support", "shot_lists")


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
        written = entry.model_dump(mode="json")
        if (
            Protocol.model_validate(basis.spec["protocol"]).caps != self.spec.protocol.caps
            or any(basis.dataset(self.name).get(key) != written.get(key) for key in _CHOOSE_IMAGES)
            or (pinned := basis.datasets.get(self.name)) is None
        ):
            return False
        path = self.workspace.splits / self.name / "dataset.json"
        if path.is_file() and not digest(read_json(path)).startswith(pinned.manifest):
            return False
        pattern, marks = getattr(entry, "shot_lists", None), defaultdict[str, dict[int, str]](dict)
        for key, mark in pinned.draws.items():
            seed, k = map(int, key.split("/"))
            marks[list_manifest_name(pattern, seed, k) if pattern else f"seed-{seed}.json"][k] = mark
        return all(self._has_draws(name, each, len(pinned.classes)) for name, each in marks.items())

    def _has_draws(self, manifest: str, marks: Mapping[int, str], classes: int) -> bool:
        """`marks` has the start of each draw's digest, by its number of shots."""
        if not (path := self.workspace.splits / self.name / manifest).is_file():
            return True
        groups: list[list[ImageFile]] = [[] for _ in range(classes)]
        try:
            for _, label, image, sha256 in read_json(path)["shots"]:
                groups[label].append(ImageFile(image, sha256))
        except DataError, LookupError, TypeError, ValueError:
            return False
        drawn = Splits({(0, ANY_SHOTS): groups})
        return all(drawn.shots(0, k).key.startswith(mark) for k, mark in marks.items())
