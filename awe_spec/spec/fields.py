"""The fields of a spec."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    model_validator,
)

from awe_spec.core.errors import DataError, ModelError
from awe_spec.core.settings import AnyCase, Count, OneOrMore, Seeds, Settings, Shots, as_list
from awe_spec.data.catalogue.entries import catalogue, find_entry
from awe_spec.data.dataset import composed
from awe_spec.models.weights import check_name
from awe_spec.spec.method_entry import MethodEntry, Prompts, parse_method

MAX_CELLS = 200_000


def _file_name(name: str) -> str:
    name = composed(name)
    if not re.fullmatch(r"\w([\w .+-]{0,98}\w)?", name):
        raise ValueError(
            f"'{name}' also names files, so use up to 100 letters, digits, spaces and . "
            "+ - _ and start and end with a letter or digit"
        )
    return name


def _forward_slashes(path: Any) -> Any:
    if isinstance(path, str) and re.search(r"[\x00-\x1f]", path):
        raise ValueError("in double quotes, a backslash makes a tab or a new line. Use single quotes")
    return str(path).replace("\\", "/") if isinstance(path, str | Path) else path


def _backbone_name(name: str) -> str:
    try:
        check_name(name)
    except ModelError as cause:
        raise ValueError(str(cause)) from None
    return name


def _catalogue_name(name: str) -> str:
    try:
        return find_entry(name).name
    except DataError as cause:
        raise ValueError(f"{cause} For your own, give `name` and `images`") from None


FileName = Annotated[str, AfterValidator(_file_name)]
PathText = Annotated[str, BeforeValidator(_forward_slashes), Field(min_length=1)]
BackboneName = Annotated[PathText, AfterValidator(_backbone_name)]


class EvalSet(Settings):
    """A catalogue dataset, or with `images` one's own. Paths are relative to the spec file."""

    name: FileName
    images: PathText | None = None
    """A folder with one folder per class."""
    split: PathText | None = None
    """A split file in CoOp's format. Without one, a split is drawn and stored."""

    @model_validator(mode="before")
    @classmethod
    def _from_catalogue(cls, value: Any) -> Any:
        fields = {"name": value} if isinstance(value, str) else value
        known = isinstance(fields, dict) and fields.keys() <= cls.model_fields.keys()
        if known and not fields.get("images") and isinstance(fields.get("name"), str):
            if fields.get("split"):
                raise ValueError("`split` needs `images`, the folder that its paths start from")
            return fields | {"name": _catalogue_name(fields["name"])}
        return fields


class DatasetEntry(EvalSet):
    """A dataset that methods are fitted on, as well as scored on."""

    prompts: Prompts | None = None
    """Templates in which {} stands for the class name."""
    descriptions: PathText | None = None
    """A JSON file that maps each class name to sentences."""
    support: PathText | None = None
    """For sus-x: class folders of generated or retrieved images."""
    eval_sets: Annotated[list[EvalSet], BeforeValidator(as_list)] = []
    """Shifted test sets on which every model of this dataset is also scored."""
    max_shots: Count | None = None
    """Cells with more shots repeat the result at this many, and are marked as carried forward."""
    allow_duplicates: bool = False
    """Accept copies of test images among the training and validation images."""


class Protocol(Settings):
    shots: Shots = [1, 2, 4, 8, 16]
    """Labelled images per class."""
    seeds: Seeds = [1, 2, 3, 4, 5]
    """Each seed draws its own shots."""
    max_eval_images: Count | None = None
    """A stratified cap on the validation and test sets, for trials."""
    max_val_images: Count | None = None
    """The same for the validation set alone, which makes oracles cheaper."""
    precision: AnyCase[Literal["auto", "fp32", "bf16"]] = "auto"
    """`auto` is bf16 for CLIP's ViTs where the hardware has it, and otherwise fp32."""
    short_classes: AnyCase[Literal["refuse", "allow"]] = "refuse"
    """What to do when a class has fewer than k images. `allow` uses them all and records it."""
    keep_checkpoints: bool = True
    """If false, a trained model is dropped once it has been scored."""
    curves: Annotated[list[AnyCase[Literal["train", "test"]]], BeforeValidator(as_list)] = []
    """Also record accuracy and loss along alpha on these sets. For figures: no rule can see them."""

    @property
    def caps(self) -> dict[str, int | None]:
        return {"val": self.max_val_images or self.max_eval_images, "test": self.max_eval_images}


class Spec(Settings):
    """Every combination of backbone, dataset, method, shots and seed is one cell."""

    name: FileName
    """Names the results file and the MLflow experiment. By default the spec file's name."""
    backbones: OneOrMore[BackboneName]
    """open_clip's model/weights. The weights may be a .safetensors file."""
    datasets: OneOrMore[DatasetEntry]
    protocol: Protocol = Protocol()
    methods: OneOrMore[Annotated[Any, PlainValidator(parse_method), PlainSerializer(MethodEntry.dump)]]

    _base: Path = PrivateAttr(default_factory=Path.cwd)
    _file: Path | None = None
    _overridden: bool = False

    @property
    def base(self) -> Path:
        """The folder that relative paths start from."""
        return self._base

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def overridden(self) -> bool:
        return self._overridden

    @property
    def entries(self) -> list[MethodEntry]:
        return self.methods

    def at(self, base: Path, file: Path | None = None, overridden: bool = False) -> Self:
        moved = self.model_copy()
        moved._base, moved._file, moved._overridden = base.resolve(), file and file.resolve(), overridden
        return moved

    def with_protocol(self, **changes: Any) -> Self:
        return self.model_copy(update={"protocol": self.protocol.model_copy(update=changes)})

    def locate(self, path: str) -> Path:
        return (self.base / os.path.expanduser(path)).resolve()

    @property
    def all_sets(self) -> list[EvalSet]:
        return [each for dataset in self.datasets for each in (dataset, *dataset.eval_sets)]

    def shots_of(self, entry: MethodEntry) -> list[int]:
        return (entry.common.shots or self.protocol.shots) if "shots" in entry.method.declared() else [0]

    def seeds_of(self, entry: MethodEntry) -> list[int]:
        return self.protocol.seeds if "shots" in entry.method.declared() or entry.method.random else [0]

    def resolved(self) -> dict[str, Any]:
        """As plain values, with every default filled in."""
        return self.model_dump(mode="json", exclude_none=True)

    def grid(self) -> dict[str, Any]:
        """The cells, as lists along each axis."""
        return {
            "backbones": self.backbones,
            "eval_sets": {
                each.name: [part.name for part in (each, *each.eval_sets)] for each in self.datasets
            },
            "shots": {entry.name: self.shots_of(entry) for entry in self.entries},
            "seeds": {entry.name: self.seeds_of(entry) for entry in self.entries},
        }

    @property
    def depth(self) -> int:
        """The most shots that any method asks for."""
        return max(k for entry in self.entries for k in self.shots_of(entry))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        lists = {
            "backbones": self.backbones,
            "datasets": [each.name for each in self.all_sets],
            "methods": [entry.name for entry in self.entries],
        }
        for key, names in lists.items():
            seen = set()
            for index, name in enumerate(names):
                if name.casefold() in seen:
                    remedy = "Remove one" if key == "backbones" else "Remove one, or give it another `name`"
                    raise MisfitError(f"'{name}' is listed twice. {remedy}", key, index)
                seen.add(name.casefold())
        for index, entry in enumerate(self.entries):
            if entry.rule and entry.rule.must_borrow and len(self.datasets) < 2:
                raise MisfitError(
                    f"{entry.name} takes alpha from the spec's other datasets. Add one", "methods", index
                )
            if "unlabelled" in entry.method.declared() and any(each.eval_sets for each in self.datasets):
                raise MisfitError(
                    f"{entry.name} fits itself to one test set. "
                    "Give it a spec of its own, with the `eval_sets` under `datasets`",
                    "methods",
                    index,
                )
        supported = [entry.name for entry in self.entries if "support" in entry.method.declared()]
        for index, each in enumerate(self.datasets):
            if supported and not each.support:
                raise MisfitError(
                    f"{supported[0]} needs support images. Set `support` to a folder of class folders",
                    "datasets",
                    index,
                )
            if self.depth and not each.images and not catalogue()[each.name].sizes["train"]:
                raise MisfitError(
                    f"{each.name} has only test images. List it in the `eval_sets` of imagenet",
                    "datasets",
                    index,
                )
        per_dataset = sum(len(self.shots_of(entry)) * len(self.seeds_of(entry)) for entry in self.entries)
        if (cells := math.prod([per_dataset, len(self.all_sets), len(self.backbones)])) > MAX_CELLS:
            raise MisfitError(
                f"{cells:,} cells is over the limit of {MAX_CELLS:,}. Split the spec", "protocol"
            )
        return self


class MisfitError(ValueError):
    """Parts of a spec that are each valid but do not go together, and where to look."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place
