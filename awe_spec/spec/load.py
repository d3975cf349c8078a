"""Reading a spec file, and turning each mistake into a line of advice."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from awe_spec.core.errors import SpecError, suggest
from awe_spec.core.files import read_limited
from awe_spec.core.settings import as_list
from awe_spec.core.shipped import shipped
from awe_spec.spec.fields import DatasetEntry, MisfitError, Protocol, Spec
from awe_spec.spec.idle_settings import idle_method_settings, unread_dataset_settings
from awe_spec.spec.method_entry import setting_names
from awe_spec.spec.overrides import apply_override
from awe_spec.spec.pools import Pool
from awe_spec.spec.yaml_tree import Place, YamlTree

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 20
_MISTAKES_SHOWN = 10


def load_spec(path: str | Path, overrides: Sequence[str] = ()) -> Spec:
    """Read and check a spec. Each override is `key=value`, as `--set` takes it."""
    path = Path(path)
    if not path.exists() and (shipped("specs") / path.name).is_file():
        raise SpecError(f"{path}: no such file. To get the shipped spec, run `awe-spec init {path.stem}`.")
    tree = YamlTree(read_limited(path, MAX_BYTES, SpecError), str(path))
    if not isinstance(tree.value, dict):
        raise SpecError(f"{path}:1: expected the keys backbones, datasets, protocol and methods.")
    document: dict[str, Any] = {"name": path.stem} | {
        key: value for key, value in tree.value.items() if value is not None
    }
    origins = {place: f"{path}:{line}" for place, line in tree.lines.items()}
    broadcast: set[Place] = set()
    for override in overrides:
        for changed in apply_override(document, override):
            origins = {place: origin for place, origin in origins.items() if place[: len(changed)] != changed}
            origins[changed] = f"--set {override}"
            origins.setdefault(changed[:1], origins[changed])
            if override.strip().startswith("methods.*."):
                broadcast.add(changed)
    spec = _validated(document, origins)
    # `methods.*` means the methods on which the setting has an effect.
    if spared := broadcast.intersection(place for place, _ in idle_method_settings(spec)):
        for _, index, key in spared:
            del document["methods"][index][key]
        spec = _validated(document, origins)
    spec = spec.at(path.parent, path, bool(overrides))
    _check_for_idle_settings(spec, origins)
    return spec


def _check_for_idle_settings(spec: Spec, origins: dict[Place, str]) -> None:
    if idle := [f"{_origin(place, origins)}: {message}" for place, message in idle_method_settings(spec)]:
        raise SpecError("\n".join(idle[:_MISTAKES_SHOWN]))
    for place, message in unread_dataset_settings(spec):
        match place:
            case ("datasets", int(index), "descriptions" | "support" as key):
                dataset = spec.datasets[index]
                path = dataset.support_folder if key == "support" else dataset.descriptions
                if path and not (file := spec.locate(path)).exists():
                    raise SpecError(f"{_origin(place, origins)}: {file} does not exist, and {message}")
        log.warning("%s: %s", _origin(place, origins), message)


def _origin(place: Place, origins: dict[Place, str]) -> str:
    return next(origins[place[:end]] for end in range(len(place), -1, -1) if place[:end] in origins)


def _validated(document: dict[str, Any], origins: dict[Place, str]) -> Spec:
    try:
        return Spec.model_validate(document)
    except ValidationError as cause:
        errors = [error for error in cause.errors() if error["type"] != "default_factory_not_called"]
        # A misspelt key is also a missing one. Its suggestion says all that is needed.
        misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
        errors = [
            error for error in errors if error["type"] != "missing" or error["loc"][:-1] not in misspelt
        ]
        raise SpecError(
            "\n".join(_explain(error, document, origins) for error in errors[:_MISTAKES_SHOWN])
        ) from None


def is_spec_file(target: str | Path) -> bool:
    """Whether it names a YAML file."""
    return Path(target).suffix.lower() in (".yaml", ".yml")


def as_spec(spec: Spec | str | Path) -> Spec:
    """The spec itself, or the one in this file."""
    return spec if isinstance(spec, Spec) else load_spec(spec)


def _explain(error: ErrorDetails, document: dict[str, Any], origins: dict[Place, str]) -> str:
    cause = error.get("ctx", {}).get("error")
    place = cause.place if isinstance(cause, MisfitError) else error["loc"]
    origin = _origin(place, origins)
    field = ".".join(part for part in place if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return f"{origin}: unknown key '{place[-1]}'. {_suggest_key(place, document)}"
    if error["type"] == "missing":
        return f"{origin}: '{field}' is missing. Add it."
    if cause:
        message = str(cause)
    elif error["type"] in ("model_type", "dict_type"):
        message = f"expected `key: value` lines, found {str(error['input'])[:60]!r}"
    else:
        message = f"{error['msg'][0].lower()}{error['msg'][1:]}, found {str(error['input'])[:60]!r}"
        if error["type"] == "int_parsing" and "," in error["input"]:
            message += ". Put a list in square brackets"
    return f"{origin}: {field}: {message}{'' if message.endswith(('.', '?')) else '.'}"


def _suggest_key(place: Place, document: dict[str, Any]) -> str:
    keys: Iterable[str] = Spec.model_fields
    if len(place) == 1 and place[0] in Protocol.model_fields:
        return "It belongs under `protocol`."
    if len(place) > 1 and place[0] == "methods":
        keys = setting_names(as_list(document["methods"])[int(place[1])]["method"])
    elif "pools" in place[:-1]:
        keys = Pool.model_fields
    elif len(place) > 1:
        keys = Protocol.model_fields if place[0] == "protocol" else DatasetEntry.model_fields
    return suggest(str(place[-1]), keys)
