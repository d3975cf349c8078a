"""The fields of a spec."""

import math
import operator
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    WrapValidator,
    model_validator,
)

from awe_spec.core.errors import DataError, ModelError, first_few, suggest
from awe_spec.core.settings import AnyCase, Count, OneOrMore, Seeds, Settings, Shots, as_list
from awe_spec.data.catalogue.entries import catalogue, find_entry
from awe_spec.data.dataset import composed
from awe_spec.data.text import DEFAULT_PROMPTS
from awe_spec.methods.registry import plugin_file
from awe_spec.models.backbone_names import check_name
from awe_spec.spec.class_protocols import CLASS_PROTOCOLS
from awe_spec.spec.method_entry import MethodEntry, Prompts, parse_method
from awe_spec.spec.pools import Pool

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


def _class_protocol(name: str) -> str:
    if name not in CLASS_PROTOCOLS:
        raise ValueError(f"there is no protocol '{name}'. {suggest(name, CLASS_PROTOCOLS)}")
    return name


def _catalogue_name(name: str) -> str:
    try:
        return find_entry(name).name
    except DataError as cause:
        raise ValueError(f"{cause} For your own, give `name` and `images`") from None


FileName = Annotated[str, AfterValidator(_file_name)]
PathText = Annotated[str, BeforeValidator(_forward_slashes), Field(min_length=1)]
ClassProtocolName = Annotated[
    str, AfterValidator(_class_protocol), Field(json_schema_extra={"enum": list(CLASS_PROTOCOLS)})
]
BackboneName = Annotated[PathText, AfterValidator(_backbone_name)]


class EvalSet(Settings):
    """A catalogue dataset, or with `images` one's own. Paths are relative to the spec file."""

    name: FileName
    images: PathText | None = None
    """A folder with one folder per class, or a CSV file of paths and labels."""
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


class TransferTarget(EvalSet):
    """A dataset whose classes are told apart by their own text."""

    prompts: Prompts | None = None
    """Templates in which {} stands for the class name."""
    class_names: PathText | None = Field(default=None, exclude_if=operator.not_)
    """A CSV file that gives, for each folder or label, the words for prompts."""
    descriptions: PathText | None = None
    """A JSON file that maps each class name to sentences."""

    @property
    def usual_prompts(self) -> Sequence[str]:
        """Those for when the spec sets none."""
        return DEFAULT_PROMPTS if self.images else catalogue()[self.name].templates


class Retrieval(Settings):
    """Support images that are picked from unlabelled ones: those nearest to each class's text."""

    retrieve_from: PathText
    """A folder of any images. Copies of the dataset's test and validation images are left out."""
    per_class: Count = 100


def _folder_or_retrieval(value: Any, handler: Callable[[Any], Any]) -> Any:
    """So that a mistake is reported once, and not for each form."""
    return Retrieval.model_validate(value) if isinstance(value, dict) else handler(value)


class DatasetEntry(TransferTarget):
    """A dataset that methods are fitted on, as well as scored on."""

    support: Annotated[PathText | Retrieval | None, WrapValidator(_folder_or_retrieval)] = None
    """For sus-x: class folders of generated or retrieved images, or a folder to retrieve them from."""
    eval_sets: Annotated[list[EvalSet], BeforeValidator(as_list)] = []
    """Shifted test sets on which every model of this dataset is also scored."""
    transfer_to: Annotated[list[TransferTarget], BeforeValidator(as_list)] = Field(
        default=[], exclude_if=operator.not_
    )
    """Datasets of other classes on which every model of this dataset is also scored."""
    shot_lists: PathText | None = None
    """Files that name the shots, in place of our draws. {shots} and {seed} stand for those numbers."""
    max_shots: Count | None = None
    """Cells with more shots repeat the result at this many, and are marked as carried forward."""
    allow_duplicates: bool = False
    """Accept copies of test images among the training and validation images."""

    @property
    def support_folder(self) -> str | None:
        return self.support.retrieve_from if isinstance(self.support, Retrieval) else self.support


class Protocol(Settings):
    """How every method is trained and tested."""

    shots: Shots = [1, 2, 4, 8, 16]
    """Labelled images per class."""
    seeds: Seeds = [1, 2, 3, 4, 5]
    """Each seed draws its own shots."""
    classes: AnyCase[ClassProtocolName] = Field(default="all", exclude_if=lambda name: name == "all")
    """With `base-to-new`, methods train on the first half of the classes and are tested on each half."""
    pools: Annotated[list[Pool], BeforeValidator(as_list)] = Field(default=[], exclude_if=operator.not_)
    """Ways to draw small or skewed pools from each test set, on which methods are also scored."""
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
    """open_clip's model/weights. The weights may be a .safetensors file. `+` joins further image encoders."""
    datasets: OneOrMore[DatasetEntry]
    sources: Annotated[list[DatasetEntry], BeforeValidator(as_list)] = Field(
        default=[], exclude_if=operator.not_
    )
    """Datasets that are only trained on, by the models that `starts_from` names."""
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
        """One for each row of a table, so with grids spelt out."""
        return [row for entry in self.methods for row in entry.rows]

    @property
    def plugin_files(self) -> list[Path]:
        """The files that its methods and rules were loaded from, if any were."""
        parts = (part for entry in self.methods for part in entry.parts)
        return sorted({file for part in parts if (file := plugin_file(part))})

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
        return self.sets_of(self.datasets, self.entries)

    def sets_of(self, datasets: Sequence[DatasetEntry], entries: Sequence[MethodEntry]) -> list[EvalSet]:
        """These datasets, all that their models are scored on, and these methods' sources, each once."""
        scored = (each for own in datasets for each in (own, *own.eval_sets, *self.targets_of(own)))
        return list({each.name: each for each in (*scored, *self.sources_of(entries))}.values())

    def sources_of(self, entries: Sequence[MethodEntry]) -> list[DatasetEntry]:
        names = {entry.starts_from.dataset for entry in entries if entry.starts_from}
        return [each for each in (*self.datasets, *self.sources) if each.name in names]

    @property
    def named_sets(self) -> list[TransferTarget]:
        """Every set whose classes have text of their own."""
        return [self.named_set(each.name) for each in self.all_sets if isinstance(each, TransferTarget)]

    def targets_of(self, dataset: DatasetEntry) -> list[TransferTarget]:
        return [self.named_set(each.name) for each in dataset.transfer_to]

    def named_set(self, name: str) -> TransferTarget:
        """The dataset, source or transfer target of this name. An entry among the datasets counts first."""
        targets = (each for dataset in self.datasets for each in dataset.transfer_to)
        return next(each for each in (*self.datasets, *self.sources, *targets) if each.name == name)

    def shots_of(self, entry: MethodEntry) -> list[int]:
        return (entry.common.shots or self.protocol.shots) if "shots" in entry.method.declared() else [0]

    def seeds_of(self, entry: MethodEntry) -> list[int]:
        varies = "shots" in entry.method.declared() or entry.method.random or entry.starts_from
        return self.protocol.seeds if varies else [0]

    def resolved(self) -> dict[str, Any]:
        """As plain values, with every default filled in."""
        methods = [entry.dump() for entry in self.entries]
        return self.model_dump(mode="json", exclude_none=True) | {"methods": methods}

    def grid(self) -> dict[str, Any]:
        """The cells, as lists along each axis."""
        trained, *unseen = CLASS_PROTOCOLS[self.protocol.classes]
        others = {
            each.name: [*(each.name + part for part in unseen), *(target.name for target in each.transfer_to)]
            for each in self.datasets
        }
        tied = [
            each.name
            for each in self.entries
            if self.shots_of(each) != [0] and not each.method.takes_other_classes()
        ]
        return {
            "backbones": self.backbones,
            "eval_sets": {
                each.name: [
                    each.name + trained,
                    *(f"{each.name}/{pool.name}" for pool in self.protocol.pools),
                    *(part.name for part in each.eval_sets),
                    *others[each.name],
                ]
                for each in self.datasets
            },
            "other_classes": {name: sets for name, sets in others.items() if sets},
            "setting_grids": {
                entry.name: {row.name: row.point for row in entry.rows}
                for entry in self.methods
                if len(entry.rows) > 1
            },
            "tied_to_classes": tied if any(others.values()) else [],
            "shots": {entry.name: self.shots_of(entry) for entry in self.entries},
            "seeds": {entry.name: self.seeds_of(entry) for entry in self.entries},
        }

    def shots_from(self, name: str) -> list[int]:
        """The numbers of shots that methods ask of the dataset or source with this name."""
        starts = (entry.starts_from for entry in self.entries if entry.starts_from)
        shots = {each.shots for each in starts if each.dataset == name}
        if any(each.name == name for each in self.datasets):
            shots.update(k for entry in self.entries for k in self.shots_of(entry))
        return sorted(shots - {0})

    @model_validator(mode="before")
    @classmethod
    def _targets_by_name(cls, document: Any) -> Any:
        """A name in `transfer_to` may stand for one of the spec's own datasets."""
        datasets = as_list(document.get("datasets")) if isinstance(document, dict) else []
        written = [each for each in datasets if isinstance(each, dict)]
        if not any("transfer_to" in each for each in written):
            return document
        own = {
            str(each.get("name")): {key: each[key] for key in TransferTarget.model_fields if key in each}
            for each in written
        }

        def spelt_out(dataset: Any) -> Any:
            if not (isinstance(dataset, dict) and "transfer_to" in dataset):
                return dataset
            targets = as_list(dataset["transfer_to"])
            return dataset | {
                "transfer_to": [own.get(each, each) if isinstance(each, str) else each for each in targets]
            }

        return document | {"datasets": list(map(spelt_out, datasets))}

    @model_validator(mode="after")
    def _tests_make_sense(self) -> Self:
        if (pools := self.protocol.pools) and self.protocol.classes != "all":
            raise MisfitError(
                "pools are drawn from all classes. Give them a spec of their own", "protocol", "pools"
            )
        if len({pool.name.casefold() for pool in pools}) < len(pools):
            raise MisfitError("two have one `name`. Rename one", "protocol", "pools")
        shifted = {each.name for dataset in self.datasets for each in dataset.eval_sets}
        for index, dataset in enumerate(self.datasets):
            if dataset.eval_sets and self.protocol.classes != "all":
                raise MisfitError(
                    f"`eval_sets` need all of a dataset's classes, which {self.protocol.classes} does not "
                    "train on. Give them a spec of their own",
                    "datasets",
                    index,
                )
            names = [dataset.name, *(each.name for each in dataset.transfer_to)]
            for target in dataset.transfer_to:
                known = self.named_set(target.name)
                if (
                    names.count(target.name) > 1
                    or target.name in shifted
                    or any(getattr(target, key) != getattr(known, key) for key in TransferTarget.model_fields)
                ):
                    raise MisfitError(
                        f"'{target.name}' already names this dataset, a shifted set or other images. "
                        "Remove it, or give it another `name`",
                        "datasets",
                        index,
                        "transfer_to",
                    )
            for entry in self.entries if dataset.transfer_to else ():
                if "support" in entry.method.declared():
                    raise MisfitError(
                        f"{entry.name} needs support images of each dataset. "
                        "List the targets under `datasets`",
                        "datasets",
                        index,
                        "transfer_to",
                    )
        return self

    @model_validator(mode="after")
    def _sources_are_known(self) -> Self:
        trainable = [each.name for each in (*self.datasets, *self.sources)]
        for index, entry in enumerate(self.methods):
            if entry.starts_from and (name := entry.starts_from.dataset) not in trainable:
                raise MisfitError(
                    f"'{name}' is not among the datasets ({first_few(trainable)}). Add sources: [{name}]",
                    "methods",
                    index,
                    "starts_from",
                )
        tested = {each.name for own in self.datasets for each in (own, *own.eval_sets, *own.transfer_to)}
        for index, source in enumerate(self.sources):
            if source.name in tested or trainable.count(source.name) > 1:
                raise MisfitError(f"'{source.name}' is listed twice. Remove it here", "sources", index)
            if not source.images and not catalogue()[source.name].sizes["train"]:
                raise MisfitError(f"{source.name} has only test images. Choose another", "sources", index)
            if source.eval_sets or source.transfer_to or source.support:
                raise MisfitError("a source is only trained on. List it under `datasets`", "sources", index)
        return self

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        lists = {
            "backbones": self.backbones,
            "datasets": [each.name for own in self.datasets for each in (own, *own.eval_sets)],
            "methods": [entry.name for entry in self.entries],
        }
        for key, names in lists.items():
            seen = set()
            for index, name in enumerate(names):
                if name.casefold() in seen:
                    remedy = "Remove one" if key == "backbones" else "Remove one, or give it another `name`"
                    raise MisfitError(f"'{name}' is listed twice. {remedy}", key, index)
                seen.add(name.casefold())
        for index, entry in enumerate(self.methods):
            if entry.select == "shots" and 1 in self.shots_of(entry):
                raise MisfitError(
                    f"{entry.name} cannot cross-validate with 1 shot. Give it `shots` of 2 or more",
                    "methods",
                    index,
                )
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
                    f"{supported[0]} needs support images. Set `support` to a folder of class folders, "
                    "or to {retrieve_from: FOLDER}",
                    "datasets",
                    index,
                )
            if self.shots_from(each.name) and not each.images and not catalogue()[each.name].sizes["train"]:
                raise MisfitError(
                    f"{each.name} has only test images. List it in the `eval_sets` of imagenet",
                    "datasets",
                    index,
                )
        tests = sum(map(len, self.grid()["eval_sets"].values()))
        per_dataset = sum(
            len(self.shots_of(entry)) * len(self.seeds_of(entry)) * len(entry.candidates)
            for entry in self.entries
        )
        if (cells := math.prod([per_dataset, tests, len(self.backbones)])) > MAX_CELLS:
            raise MisfitError(
                f"{cells:,} cells is over the limit of {MAX_CELLS:,}. Split the spec", "protocol"
            )
        return self


class MisfitError(ValueError):
    """Parts of a spec that are each valid but do not go together, and where to look."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place
