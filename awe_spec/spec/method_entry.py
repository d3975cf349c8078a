"""One item of a spec's `methods`: a method, perhaps a rule for alpha, and their settings."""

import math
from functools import cache
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, create_model

from awe_spec.core.errors import suggest
from awe_spec.core.settings import AnyCase, Count, OneOrMore, Settings, Shots, as_list, lower_case
from awe_spec.data.text import check_prompt
from awe_spec.methods import Method, Rule
from awe_spec.methods.registry import available

MAX_COMBINATIONS = 1_000

Prompts = OneOrMore[Annotated[str, AfterValidator(check_prompt)]]
Label = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
TextSource = Literal["prompts", "descriptions", "both"]


def _source_entry(value: Any) -> MethodEntry:
    if isinstance(value, dict) and "starts_from" in value:
        raise ValueError("a source starts from the backbone. Remove its own `starts_from`")
    entry = parse_method(value)
    if entry.rule or entry.select or len(entry.candidates) > 1 or entry.method.declared() != {"shots"}:
        raise ValueError("a source learns from its shots alone, with no rule for alpha and no grid")
    if entry.common.shots or entry.class_text != "prompts":
        raise ValueError("a source uses prompts, and the `shots` that stand beside its `dataset`")
    return entry


class StartsFrom(Settings):
    """A model that is first fitted on another dataset, the source, once for each seed."""

    dataset: str
    """The name of one of the spec's `sources` or `datasets`."""
    method: Annotated[Any, PlainValidator(_source_entry), PlainSerializer(lambda entry: entry.dump())]
    """A method's name, or a mapping of its settings."""
    shots: Count = 16


class Common(Settings):
    """What any method can set."""

    method: str
    name: Label | None = None
    """What results call it. Needed to list one method twice."""
    shots: Shots | None = None
    """In place of the protocol's."""
    prompts: Prompts | None = None
    """In place of each dataset's."""
    class_text: AnyCase[TextSource] | None = None
    """What class vectors are made from: the prompts, the dataset's descriptions, or both."""
    starts_from: StartsFrom | None = None
    """For a method that adapts another's model, such as tpt on maple."""


class Tuning(Settings):
    """How any method can try several settings."""

    grid: dict[str, Annotated[list[Any], BeforeValidator(as_list), Field(min_length=1)]] = {}
    """Values for some of its settings. Each combination is tried."""
    select: AnyCase[Literal["shots", "val"]] | None = None
    """Keep the best combination, by cross-validation within the shots or on the validation set."""


class MethodEntry:
    """A method as the spec configures it."""

    select: str | None = None
    """Which labels choose among its `candidates`."""

    def __init__(
        self, common: Common, method: Method, rule: Rule | None, point: dict[str, Any] | None = None
    ) -> None:
        self.common, self.rule, self.starts_from = common, rule, common.starts_from
        try:
            self.method = method.starting_from(self.starts_from.method.method if self.starts_from else None)
        except ValueError as cause:
            raise ValueError(f"{common.method} cannot start there, since {cause}") from None
        self.written_name = self.name = common.name or common.method
        self.class_text = common.class_text or method.text
        self.point = point or {}
        """For one combination of a grid, its values."""
        self.candidates = [self]

    @property
    def rows(self) -> list[MethodEntry]:
        """The entries that each get a row of results."""
        return [self] if self.select else self.candidates

    @property
    def parts(self) -> list[Method | Rule]:
        """The pieces of code behind it."""
        source = self.starts_from.method.parts if self.starts_from else []
        return [self.method, *filter(None, [self.rule]), *source]

    @property
    def point_text(self) -> str:
        return _as_text(self.point)

    def candidate(self, point_text: str) -> MethodEntry:
        return next(each for each in self.candidates if each.point_text == point_text)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting of the method and the rule, defaults included, but for those that vary by dataset."""
        own = self.method.model_dump(mode="json", exclude=self.method.left_to_dataset())
        return own | (self.rule.model_dump(mode="json") if self.rule else {})

    @property
    def non_default(self) -> dict[str, Any]:
        settings, fields = (
            self.settings,
            flat_model(type(self.method), self.rule and type(self.rule)).model_fields,
        )
        published = {key for each in self.method.published_settings().values() for key in each}
        start = self.starts_from
        return ({"starts_from": f"{start.method.name} on {start.dataset}"} if start else {}) | {
            key: value
            for key, value in settings.items()
            if key in published
            or value != fields[key].get_default(call_default_factory=True, validated_data=settings)
        }

    def idle_settings(self) -> dict[str, str]:
        """The settings that were written but have no effect, each with why."""
        method, idle = self.method, self.method.idle_settings()
        if "shots" not in method.declared():
            idle["shots"] = "it uses no shots"
        if self.class_text == "descriptions":
            idle["prompts"] = "its class vectors come from descriptions; `class_text: both` uses the two"
        if not method.reads_class_vectors:
            idle = dict.fromkeys(("prompts", "class_text"), "it builds its own prompt") | idle
        values = {key: getattr(part, key) for part in (self.common, method) for key in part.model_fields_set}
        return {key: why for key, why in idle.items() if values.get(key) is not None}

    def dump(self) -> dict[str, Any]:
        return self.common.model_dump(mode="json", exclude_none=True) | self.settings

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MethodEntry) and self.dump() == other.dump()

    def __repr__(self) -> str:
        return f"MethodEntry({self.dump()})"


def _as_text(point: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in point.items())


class GridEntry(MethodEntry):
    """A method with a grid. What a grid cannot vary, such as its use of shots, is read off the first."""

    def __init__(self, common: Common, tuning: Tuning, candidates: list[MethodEntry]) -> None:
        super().__init__(common, candidates[0].method, candidates[0].rule)
        self._tuning, self.select, self.candidates = tuning, tuning.select, candidates
        for each in candidates:
            each.written_name = self.name

    @property
    def settings(self) -> dict[str, Any]:
        """Those that all combinations share, and the grid."""
        first, *others = (each.settings for each in self.candidates)
        return {
            key: value
            for key, value in first.items()
            if key not in self._tuning.grid and all((key, value) in other.items() for other in others)
        } | self._tuning.model_dump(mode="json", exclude_none=True)

    @property
    def non_default(self) -> dict[str, Any]:
        changed = {*self.candidates[0].non_default, *Tuning.model_fields}
        return {key: value for key, value in self.settings.items() if key in changed}

    def idle_settings(self) -> dict[str, str]:
        first, *others = (each.idle_settings() for each in self.candidates)
        return {key: why for key, why in first.items() if all(key in other for other in others)}


def parse_method(value: Any) -> MethodEntry:
    """From a method's name, or a mapping of its settings."""
    if isinstance(value, MethodEntry):
        return value
    fields = {"method": value} if isinstance(value, str) else value
    if not isinstance(fields, dict) or not isinstance(fields.get("method"), str):
        raise ValueError("expected a method's name, or a mapping such as {method: lp, steps: 100}")
    name = lower_case(fields["method"])
    if name not in available():
        raise ValueError(
            f"there is no method '{fields['method']}'. {suggest(name, available())} "
            "If it is a plug-in's, install that or pass its file with --plugin"
        )
    # A plug-in's own setting of the same name wins.
    tuning = fields.keys() & Tuning.model_fields.keys() - flat_model(*available()[name]).model_fields.keys()
    fixed = {key: value for key, value in fields.items() if key not in tuning} | {"method": name}
    if not tuning:
        return _plain_entry(fixed)
    return _grid_entry(fixed, Tuning.model_validate({key: fields[key] for key in tuning}))


def _plain_entry(fields: dict[str, Any]) -> MethodEntry:
    method, rule = available()[fields["method"]]
    # Checked as one, so that a mistake is reported against the flat mapping that the user wrote.
    flat = flat_model(method, rule).model_validate(fields)

    def part(model: Any) -> Any:
        written = model.model_fields.keys() & flat.model_fields_set
        return model.model_validate({key: getattr(flat, key) for key in written})

    return MethodEntry(part(Common), part(method), part(rule) if rule else None)


def _grid_entry(fixed: dict[str, Any], tuning: Tuning) -> GridEntry:
    grid, own = (
        tuning.grid,
        flat_model(*available()[fixed["method"]]).model_fields.keys() - Common.model_fields,
    )
    if not grid:
        raise ValueError("`grid` needs settings with their values, such as grid: {lr: [0.02, 0.2]}")
    for key in grid:
        if key not in own:
            raise ValueError(f"the grid cannot vary '{key}'. {suggest(key, sorted(own))}")
        if key in fixed:
            raise ValueError(f"`{key}` is set both in the grid and beside it. Remove one")
    if (count := math.prod(map(len, grid.values()))) > MAX_COMBINATIONS:
        raise ValueError(
            f"a grid of {count:,} combinations is over the limit of {MAX_COMBINATIONS:,}. Thin it"
        )
    plain = [_plain_entry(fixed | dict(zip(grid, values, strict=True))) for values in product(*grid.values())]
    candidates = []
    for entry in plain:
        point = {key: entry.settings.get(key) for key in grid}
        common = entry.common.model_dump(exclude_unset=True) | {"name": f"{entry.name} {_as_text(point)}"}
        candidates.append(MethodEntry(Common.model_validate(common), entry.method, entry.rule, point))
    if len({each.name for each in candidates}) < count:
        raise ValueError("the grid lists a value twice. Remove one")
    method = plain[0].method
    if tuning.select == "shots" and "shots" not in method.declared():
        raise ValueError(f"{fixed['method']} has no shots to choose by. Use `select: val`")
    if tuning.select and not method.classifies_new_images:
        raise ValueError(
            f"{fixed['method']} labels only the test images, so nothing can choose. Remove `select`"
        )
    if tuning.select and len({each.method.takes_other_classes() for each in plain}) > 1:
        raise ValueError("only some of these combinations can take other classes. List the two kinds apart")
    return GridEntry(plain[0].common, tuning, candidates)


@cache
def flat_model(method: type[Method], rule: type[Rule] | None) -> type[Settings]:
    parts: tuple[type[Settings], ...] = (Common, method, rule) if rule else (Common, method)
    names = [name for part in parts for name in part.model_fields]
    if clashes := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"{method.__name__} cannot have a setting named '{clashes.pop()}' here. Rename the field"
        )
    return create_model("".join(part.__name__ for part in parts[:0:-1]), __base__=parts)


def setting_names(method_name: str) -> list[str]:
    parts = available().get(lower_case(method_name))
    return [*(flat_model(*parts) if parts else Common).model_fields, *Tuning.model_fields]
