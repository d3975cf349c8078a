"""What a backbone's name says: its models, and where each one's weights are."""

import difflib
import re
from functools import cache
from pathlib import Path

from awe_spec.core.errors import ModelError, suggest
from awe_spec.core.shipped import package_folder

DEFAULT_BACKBONE = "ViT-B-32/openai+dinov2-small"
"""For `fit`. A spec always names its own."""
HUB_PREFIX, FOLDER_PREFIX, TIMM_PREFIX = "hf-hub:", "local-dir:", "timm:"
TRANSFORMERS_PREFIX = "transformers:"
"""Marks the architecture of a folder that turned out to be in that library's format."""
_SHORT_NAMES = {
    # As OpenAI's own `clip.load` calls them.
    "vit-b/32": "ViT-B-32/openai",
    "vit-b/16": "ViT-B-16/openai",
    "vit-l/14": "ViT-L-14/openai",
    "vit-l/14@336px": "ViT-L-14-336/openai",
    **{name.lower(): f"{name}/openai" for name in ("RN50", "RN101", "RN50x4", "RN50x16", "RN50x64")},
    "dinov2-small": "timm:vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "timm:vit_base_patch14_dinov2.lvd142m",
    "dinov2-large": "timm:vit_large_patch14_dinov2.lvd142m",
}
MAX_MODELS = 8


@cache
def builtin_configs() -> dict[str, Path]:
    """The configuration file of each of open_clip's models, by name."""
    return {path.stem: path for path in package_folder("open_clip").glob("model_configs/*.json")}


def model_names(backbone: str) -> list[str]:
    """The models that a name joins with `+`. The first supplies the text."""
    first, *pieces = backbone.split("+")
    names = [first]
    for piece in pieces:
        # A path may hold a plus sign, which then counts only in front of a model's name.
        if local_path(_in_full(f"{names[-1]}+{piece}")) and not _starts_a_name(piece.strip()):
            names[-1] += f"+{piece}"
        else:
            names.append(piece)
    return list(map(_in_full, names))


def _in_full(name: str) -> str:
    """Spells out a short name, a folder that starts like a path, and the name of a hub repository."""
    if short := _SHORT_NAMES.get((name := name.strip()).lower()):
        return short
    if re.match(r"(\.{0,2}|~|[A-Za-z]:)[/\\]", name):
        return FOLDER_PREFIX + name
    owner = name.partition("/")[0]
    if _is_known(owner) or not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        return name
    # What is nearly an architecture is a slip, for which `check_name` has the correction.
    is_slip = difflib.get_close_matches(
        owner.lower(), [each.lower() for each in builtin_configs()], cutoff=0.7
    )
    return name if is_slip else HUB_PREFIX + name


def _starts_a_name(text: str) -> bool:
    architecture, weights = split_name(text)
    return text.lower() in _SHORT_NAMES or bool(weights and _is_known(architecture))


def _is_known(architecture: str) -> bool:
    return architecture in (HUB_PREFIX, FOLDER_PREFIX, *builtin_configs()) or is_timm(architecture)


def is_timm(name: str) -> bool:
    """Whether it names one of timm's image encoders, which have no text side."""
    return name.startswith(TIMM_PREFIX)


def split_name(name: str) -> tuple[str, str]:
    """One model's architecture or scheme, and then its weights: a tag, file, folder or hub repository."""
    for prefix in (HUB_PREFIX, FOLDER_PREFIX):
        if name.startswith(prefix):
            return prefix, name.removeprefix(prefix)
    architecture, _, weights = name.partition("/")
    if is_timm(architecture) and not weights:
        architecture, _, weights = architecture.partition(".")
        return architecture, weights or "default"
    return architecture, weights


def local_path(name: str) -> str | None:
    """The file or folder that one model's name points to, if any."""
    architecture, weights = split_name(name)
    if is_timm(architecture):
        return weights if "/" in name else None
    is_file = architecture != HUB_PREFIX and ("/" in weights or Path(weights).suffix[1:].isalpha())
    return weights if architecture == FOLDER_PREFIX or is_file else None


def local_paths(backbone: str) -> list[str]:
    """The files and folders that a backbone's name points to."""
    return list(filter(None, map(local_path, model_names(backbone))))


def check_name(backbone: str) -> None:
    """Refuse a backbone's name that could not load, without fetching anything."""
    names = model_names(backbone)
    if is_timm(names[0]):
        raise ModelError(
            f"'{backbone}' cannot read class names. Put a model with a text side first, such as "
            f"ViT-B-32/openai+{backbone}."
        )
    if len(set(names)) < len(names) or len(names) > MAX_MODELS:
        raise ModelError(f"'{backbone}' must join different models, and at most {MAX_MODELS}. Remove one.")
    for name in names:
        architecture, weights = split_name(name)
        if not _is_known(architecture):
            known = [*(each for each in _SHORT_NAMES if "/" not in each), *builtin_configs()]
            raise ModelError(f"open_clip has no model '{architecture}'. {suggest(architecture, known)}")
        if not weights:
            raise ModelError(f"'{name}' names no weights. Write model/weights, such as ViT-B-32/openai.")
