"""A JSON Schema of specs, for completion and checking in editors."""

from typing import Any

from pydantic import create_model

from awe_spec.data.catalogue.entries import catalogue
from awe_spec.methods.registry import available
from awe_spec.spec.fields import Spec
from awe_spec.spec.method_entry import Tuning, flat_model


def spec_schema() -> dict[str, Any]:
    """Covers every registered method, plug-ins included."""
    schema = create_model(
        "Spec", __base__=Spec, __doc__=Spec.__doc__, methods=(list[str], ...)
    ).model_json_schema()
    names: dict[str, Any] = {"enum": sorted(available())}
    mappings = []
    for name, parts in sorted(available().items()):
        settings = flat_model(*parts).model_json_schema()
        settings["properties"]["method"] = {"const": name}
        settings["properties"] = Tuning.model_json_schema()["properties"] | settings["properties"]
        schema["$defs"] |= settings.pop("$defs", {})
        mappings.append(settings)
    schema["properties"]["methods"]["items"] = {"anyOf": [names, *mappings]}
    for datasets in (
        schema["properties"]["datasets"],
        schema["properties"]["sources"],
        schema["$defs"]["DatasetEntry"]["properties"]["eval_sets"],
        schema["$defs"]["DatasetEntry"]["properties"]["transfer_to"],
    ):
        datasets["items"] = {"anyOf": [{"enum": sorted(catalogue())}, datasets["items"]]}
    schema["required"].remove("name")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_one_or_many(schema)}


def _one_or_many(node: Any) -> Any:
    """The loader takes a single value wherever it takes a list."""
    if isinstance(node, list):
        return [_one_or_many(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _one_or_many(value) for key, value in node.items()}
    if node.get("type") != "array":
        return node
    # "items" is ignored for anything but an array, so the single value needs its own condition.
    del node["type"]
    return node | {"if": {"type": "array"}, "else": node["items"]}
