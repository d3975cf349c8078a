"""The base of everything a user can set in a spec."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """Fields that a user writes. They cannot change, and an unknown key is refused."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def as_list(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def lower_case(value: Any) -> Any:
    """Lets a name be written in any case."""
    return value.strip().lower() if isinstance(value, str) else value


def _ascending(values: list[int]) -> list[int]:
    return sorted(set(values))


# Not `type` statements, which would turn into references in the JSON Schema.
T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(as_list), Field(min_length=1)]
AnyCase = Annotated[T, BeforeValidator(lower_case)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Shots = Annotated[OneOrMore[Annotated[int, Field(ge=1, le=100_000)]], AfterValidator(_ascending)]
Seeds = Annotated[OneOrMore[Annotated[int, Field(ge=0, lt=2**32)]], AfterValidator(_ascending)]
