"""What a model's name would download, and how large that is, without downloading it."""

import importlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from awe_spec.core.errors import ModelError
from awe_spec.core.shipped import package_folder
from awe_spec.core.units import size_text
from awe_spec.models.backbone_names import HUB_PREFIX, TIMM_PREFIX, is_timm, local_path, split_name
from awe_spec.models.timm_models import TIMM_WEIGHTS_FILE, timm_entry
from awe_spec.models.weights import HUB_WEIGHTS_FILES, WEIGHTS_FILE

_SECONDS_TO_WAIT = 3


class Download(NamedTuple):
    """The weights in one repository of huggingface.co."""

    repository: str
    size: int | None
    """In bytes. None if the hub does not answer."""

    def __str__(self) -> str:
        size = size_text(self.size) if self.size else "the hub did not give its size"
        return f"huggingface.co/{self.repository} ({size})"


def downloads_for(names: Iterable[str]) -> list[Download]:
    """For models' names, leaving out local files and what the hub's cache on this machine has."""
    return list(filter(None, (_download_for(name) for name in dict.fromkeys(names) if not local_path(name))))


def _download_for(name: str) -> Download | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    repository, files = _source_of(name)
    if not repository or any(isinstance(try_to_load_from_cache(repository, file), str) for file in files):
        return None
    with suppress(Exception):  # the hub client passes on its HTTP library's errors
        for file in files:
            with suppress(EntryNotFoundError, HfHubHTTPError):
                found = get_hf_file_metadata(hf_hub_url(repository, file), timeout=_SECONDS_TO_WAIT)
                return Download(repository, found.size)
    return Download(repository, None)


def _source_of(name: str) -> tuple[str, tuple[str, ...]]:
    """The repository, and the files of which it has one."""
    architecture, tag = split_name(name)
    if architecture == HUB_PREFIX:
        return tag, HUB_WEIGHTS_FILES
    if is_timm(architecture):
        with suppress(ModelError):  # fetching explains it
            return timm_entry(name.removeprefix(TIMM_PREFIX), published=True).hf_hub_id, (TIMM_WEIGHTS_FILE,)
        return "", ()
    entries = (_tags().get_pretrained_cfg(each, tag) for each in (architecture, f"{architecture}-quickgelu"))
    address = next((entry["hf_hub"] for entry in entries if entry), "")
    return address.rpartition("/")[0], (WEIGHTS_FILE,)


@cache
def _tags() -> Any:
    """open_clip's list of weights, without the seconds that importing the whole library adds to `plan`."""
    package = sys.modules["_open_clip_alone"] = ModuleType("_open_clip_alone")
    package.__path__ = [str(package_folder("open_clip"))]
    return importlib.import_module("_open_clip_alone.pretrained")
