"""One item of a spec's `methods`: a method, perhaps a rule for alpha, and their settings."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, create_model

from awe_spec.core.errors import suggest
from awe_spec.core.settings import AnyCase, OneOrMore, Settings, Shots, lower_case
from awe_spec.data.text import check_prompt
from awe_spec.methods import Method, Rule
from awe_spec.methods.registry import available

Prompts = OneOrMore[Annotated[str, AfterValidator(check_prompt)]]
Label = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
TextSource = Literal["prompts", "descriptions", "both"]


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


class MethodEntry:
    def __init__(self, common: Common, method: Method, rule: Rule | None) -> None:
        self.common, self.method, self.rule = common, method, rule
        self.name = common.name or common.method
        self.class_text = common.class_text or method.text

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
        return {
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
            idle |= dict.fromkeys(("prompts", "class_text"), "it builds its own prompt; see `context_init`")
        values = {key: getattr(part, key) for part in (self.common, method) for key in part.model_fields_set}
        return {key: why for key, why in idle.items() if values.get(key) is not None}

    def dump(self) -> dict[str, Any]:
        return self.common.model_dump(mode="json", exclude_none=True) | self.settings

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MethodEntry) and self.dump() == other.dump()

    def __repr__(self) -> str:
        return f"MethodEntry({self.dump()})"


def parse_method(value: Any) -> MethodEntry:
    if isinstance(value, MethodEntry):
        return value
    fields = {"method": value} if isinstance(value, str) else value
    if not isinstance(fields, dict) or not isinstance(fields.get("method"), str):
        raise ValueError("expected a method's name, or a mapping such as {method: lp, steps: 100}")
    name = lower_case(fields["method"])
    if name not in available():
        raise ValueError(
            f"there is no method '{fields['method']}'. {suggest(name, available())} "
            "If it is a plug-in's, install that"
        )
    method, rule = available()[name]
    # Checked as one, so that a mistake is reported against the flat mapping that the user wrote.
    flat = flat_model(method, rule).model_validate(fields | {"method": name})

    def part(model: Any) -> Any:
        written = model.model_fields.keys() & flat.model_fields_set
        return model.model_validate({key: getattr(flat, key) for key in written})

    return MethodEntry(part(Common), part(method), part(rule) if rule else None)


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
    return list((flat_model(*parts) if parts else Common).model_fields)
