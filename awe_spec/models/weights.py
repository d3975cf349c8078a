"""From a model's name to its configuration and a weights file known by its content."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from awe_spec.core.errors import ModelError, suggest
from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest, file_digest, file_stamp
from awe_spec.core.notes import read_note, write_note
from awe_spec.models.backbone_names import (
    FOLDER_PREFIX,
    HUB_PREFIX,
    TIMM_PREFIX,
    TRANSFORMERS_PREFIX,
    builtin_configs,
    is_timm,
    local_path,
    split_name,
)
from awe_spec.models.timm_models import TIMM_WEIGHTS_FILE, describe_timm, timm_entry
from awe_spec.models.training_runs import params_file, preprocessing_of, read_params
from awe_spec.models.transformers_format import MODEL_CONFIG, WEIGHTS_FILES, describe_transformers
from awe_spec.models.weight_files import CONVERT, TORCH_SUFFIXES, read_state

log = logging.getLogger(__name__)

CONFIG_FILE, WEIGHTS_FILE = "open_clip_config.json", "open_clip_model.safetensors"
HUB_WEIGHTS_FILES = (WEIGHTS_FILE, "open_clip_pytorch_model.bin", *WEIGHTS_FILES)
"""A repository may have the same weights in several. The first that it has is fetched."""
_SMALL_FILES = ("*.json", "*.txt", "*.model")
_PREPROCESS_KEYS = ("mean", "std", "interpolation", "resize_mode", "fill_color")
# Hashes of one small tensor of OpenAI's ViT-B-32, ViT-B-16 and RN50. They mark a local copy as
# needing QuickGELU, whatever architecture name it is given.
_OPENAI_MARKS = ("e177646b87cfff6f", "13641507a69f5804", "b01de0277a438f90")
# Raise it when a name comes to resolve differently, so that earlier answers are worked out again.
_NOTE_VERSION = 2


@dataclass(frozen=True)
class Weights:
    """A model's configuration and preprocessing, and its weights file, known by its content."""

    architecture: str
    """One of open_clip's names, `local-dir:<folder>`, `transformers:<folder>` or `timm:<architecture>`."""
    config: dict[str, Any]
    preprocess: dict[str, Any]
    path: str
    sha256: str
    tokenizer: str = ""
    """A digest of the tokenizer files that a folder brings, if it uses them."""
    is_stored: bool = False
    """Whether they are a model folder's, and so are named and sized exactly as the loaded model's."""

    @property
    def is_stand_in(self) -> bool:
        """Whether these only serve to count work, because the real weights have never been seen here."""
        return self.sha256 == self.architecture

    @cached_property
    def key(self) -> str:
        """The same for the same model under any name or path."""
        return digest([self.config, self.preprocess, self.sha256, *filter(None, [self.tokenizer])])


def find_weights(name: str, base: Path, memory: Path, *, download: bool = True) -> Weights | None:
    """Resolve one model's name; local paths start at `base`. None if it needs a download that is not allowed.

    What was found is noted in the folder `memory`, so later runs need no network and no hashing.
    """
    local = local_path(name)
    path = (base / os.path.expanduser(local)).resolve() if local else None
    architecture, tag = split_name(name)
    beside = _config_beside(path) or params_file(path) if path and architecture != FOLDER_PREFIX else None
    note = memory / f"{digest([name, str(path)])[:32]}.json"
    noted, downloaded = read_note(note), None
    if noted and all(
        Path(file).is_file() and file_stamp(file) == stamp for file, stamp in noted["stamps"].items()
    ):
        if noted.get("version") == _NOTE_VERSION and (not beside or str(beside) in noted["stamps"]):
            return Weights(**noted["weights"])
        downloaded = Path(noted["weights"]["path"]).parent
    if not (path or download or downloaded):
        return None
    if is_timm(architecture):
        weights = _from_timm(name.partition("/")[0].removeprefix(TIMM_PREFIX), path, downloaded)
    elif path is not None:
        weights = (
            from_folder(path) if architecture == FOLDER_PREFIX else _from_file(architecture, path, beside)
        )
    elif architecture == HUB_PREFIX:
        weights = _from_hub(tag, downloaded)
    else:
        weights = _from_tag(architecture, tag, downloaded)
    files = [weights.path, *([str(beside)] if beside else [])]
    if weights.architecture.startswith((FOLDER_PREFIX, TRANSFORMERS_PREFIX)):
        files += map(str, _small_files(Path(weights.path).parent))
    stamps = {file: file_stamp(file) for file in files}
    write_note(note, {"version": _NOTE_VERSION, "weights": asdict(weights), "stamps": stamps})
    return weights


def _published(architecture: str) -> dict[str, dict[str, Any]]:
    """open_clip's entry for each tag of a model."""
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(architecture)
    return {tag: open_clip.get_pretrained_cfg(architecture, tag) for tag in tags}


def _repository(entry: dict[str, Any]) -> str:
    return str(entry["hf_hub"]).rpartition("/")[0]


def _from_tag(architecture: str, tag: str, downloaded: Path | None) -> Weights:
    import open_clip

    # open_clip lists some weights only under the variant with the right activation.
    names = (architecture, f"{architecture}-quickgelu")
    entry = next(filter(None, (open_clip.get_pretrained_cfg(name, tag) for name in names)), None)
    if entry is None:
        tags = [tag for name in names for tag in _published(name)]
        raise ModelError(f"{architecture} has no weights '{tag}'. {suggest(tag, tags)}")
    if not entry["hf_hub"]:
        raise ModelError(f"{architecture}/{tag} is published only as a pickle. {CONVERT}")
    path = (downloaded or fetch_files(_repository(entry), [WEIGHTS_FILE])) / WEIGHTS_FILE
    config = read_json(builtin_configs()[architecture])
    return _describe(architecture, config, entry, path, bool(entry.get("quick_gelu")))


def _from_timm(name: str, path: Path | None, downloaded: Path | None) -> Weights:
    entry = timm_entry(name, published=path is None)
    path = path or (downloaded or fetch_files(entry.hf_hub_id, [TIMM_WEIGHTS_FILE])) / TIMM_WEIGHTS_FILE
    _check_file(path)
    architecture = name.partition(".")[0]
    return Weights(
        TIMM_PREFIX + architecture, *describe_timm(architecture, entry), str(path), file_digest(path)
    )


def _from_hub(repository: str, downloaded: Path | None) -> Weights:
    # open_clip's uploader records QuickGELU only for OpenAI's weights, so ask its list of tags too.
    listed_quick = any(
        entry.get("quick_gelu") and _repository(entry).lower() == repository.lower()
        for architecture in builtin_configs()
        for entry in _published(architecture).values()
    )
    return from_folder(downloaded or fetch_files(repository, HUB_WEIGHTS_FILES, _SMALL_FILES), listed_quick)


def _config_beside(path: Path) -> Path | None:
    """A weights file's own configuration: one of the same name, or that of a folder made for it."""
    candidates = [path.parent / f"{path.stem}.json"]
    if path == _weights_in(path.parent):
        candidates.append(path.with_name(CONFIG_FILE))
    return next(filter(_is_config, candidates), None)


def _is_config(path: Path) -> bool:
    """Other programs leave JSON files beside weights too."""
    return path.is_file() and b'"model_cfg"' in path.read_bytes()


def _from_file(architecture: str, path: Path, beside: Path | None) -> Weights:
    config, published = read_json(builtin_configs()[architecture]), _published(architecture)
    if beside and beside.suffix == ".txt":
        return _from_training(architecture, config, path, beside)
    stated = _read_config(beside)["model_cfg"].get("quick_gelu") if beside else None
    # A file does not say how images were prepared, so follow the architecture's published weights.
    recipes = [{key: entry.get(key) for key in _PREPROCESS_KEYS} for entry in published.values()]
    weights = _describe(architecture, config, next(iter(recipes), {}), path, bool(stated))
    if any(recipe != recipes[0] for recipe in recipes):
        raise ModelError(
            f"{path}: published {architecture} weights differ in how they prepare images, and a bare "
            f"file does not say. {_AS_FOLDER}"
        )
    if stated is False and config.get("quick_gelu"):
        raise ModelError(f"{beside}: turns QuickGELU off, while {architecture} has it. Correct one of them.")
    # The two activations have no parameters, so weights load without complaint under the wrong one.
    if not (beside or weights.config["quick_gelu"]) and f"{architecture}-quickgelu" in builtin_configs():
        quick = ", ".join(tag for tag, entry in published.items() if entry.get("quick_gelu"))
        raise ModelError(
            f"{path}: {architecture} weights may need GELU or QuickGELU, and a bare file does not say. "
            f"For QuickGELU{f' ({quick})' if quick else ''}, write {architecture}-quickgelu in the spec. "
            f'For GELU, put {{"model_cfg": {{"quick_gelu": false}}}} in {path.stem}.json beside the file.'
        )
    return weights


def _from_training(architecture: str, config: dict[str, Any], path: Path, record: Path) -> Weights:
    """The trainer's record says what a bare file does not: the activation, and how images were prepared."""
    params = read_params(record)
    model = str(params.get("model")).replace("/", "-")
    if model.removesuffix("-quickgelu") != architecture.removesuffix("-quickgelu"):
        raise ModelError(f"{record}: says that the model is {model}, not {architecture}. Correct the name.")
    quick = model.endswith("-quickgelu") or params.get("force_quick_gelu") is True
    start = _published(architecture).get(str(params.get("pretrained")), {})
    return _describe(architecture, config, start | preprocessing_of(params), path, quick)


def _small_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _SMALL_FILES for file in folder.glob(pattern))


def _weights_in(folder: Path) -> Path:
    files = list(folder.glob("*.safetensors")) or [
        path for suffix in TORCH_SUFFIXES for path in folder.glob(f"*{suffix}")
    ]
    named = (folder / name for name in HUB_WEIGHTS_FILES if folder / name in files)
    return files[0] if len(files) == 1 else next(named, folder / WEIGHTS_FILE)


def _read_config(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("model_cfg"), dict):
        raise ModelError(f"{path}: has no 'model_cfg'. Use the file that open_clip saved.")
    if not isinstance(document["model_cfg"].get("quick_gelu"), bool | None):
        raise ModelError(f"{path}: 'quick_gelu' must be true or false, without quotes.")
    return document


def from_folder(folder: Path, known_quick_gelu: bool = False) -> Weights:
    """The weights in a folder that open_clip or transformers saved."""
    path = _weights_in(folder)
    if path.is_file() and path.name in WEIGHTS_FILES and (folder / MODEL_CONFIG).is_file():
        weights = _describe(f"{TRANSFORMERS_PREFIX}{folder}", *describe_transformers(folder), path, False)
    elif path.is_file() and (folder / CONFIG_FILE).is_file():
        document = _read_config(folder / CONFIG_FILE)
        config, preprocess = document["model_cfg"], document.get("preprocess_cfg", {})
        weights = _describe(f"{FOLDER_PREFIX}{folder}", config, preprocess, path, known_quick_gelu)
    else:
        raise ModelError(
            f"{folder}: a model folder needs {CONFIG_FILE} and {WEIGHTS_FILE}, or transformers' "
            f"{MODEL_CONFIG} and {WEIGHTS_FILES[0]} as one file."
        )
    if not weights.config["text_cfg"].get("hf_tokenizer_name"):
        return weights
    files = [file for file in _small_files(folder) if file.name != CONFIG_FILE]
    return replace(weights, tokenizer=digest(list(map(file_digest, files))))


_AS_FOLDER = f"Put {WEIGHTS_FILE} and its {CONFIG_FILE} in a folder, and name it as {FOLDER_PREFIX}FOLDER."


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"{path}: no such weights file. Paths are relative to the spec.")
    if path.suffix not in (".safetensors", *TORCH_SUFFIXES):
        raise ModelError(f"{path}: neither a .safetensors file nor a PyTorch checkpoint. {CONVERT}")


def _describe(
    architecture: str, config: dict[str, Any], preprocess: dict[str, Any], path: Path, known_quick_gelu: bool
) -> Weights:
    """GELU is what open_clip assumes when nothing is said, so any source that names QuickGELU wins."""
    from open_clip.transform import PreprocessCfg

    _check_file(path)
    vision = config.get("vision_cfg")
    if (
        not vision
        or "text_cfg" not in config
        or (vision.get("timm_model_name") and vision.get("output_tokens"))
    ):
        raise ModelError(
            f"{architecture}: needs a text tower, and an image tower that gives one feature. Choose another."
        )
    config = config | {"quick_gelu": _is_openai(path) or known_quick_gelu or bool(config.get("quick_gelu"))}
    settings = asdict(PreprocessCfg()) | {
        key: value for key, value in preprocess.items() if value is not None
    }
    chosen = json.loads(json.dumps({key: settings[key] for key in _PREPROCESS_KEYS}))
    return Weights(architecture, config, chosen, str(path), file_digest(path))


def _is_openai(path: Path) -> bool:
    bias = read_state(path).get("ln_final.bias")
    return (
        bias is not None and hashlib.sha256(bias.half().numpy().tobytes()).hexdigest()[:16] in _OPENAI_MARKS
    )


def fetch_files(repository: str, choices: Sequence[str], others: Sequence[str] = ()) -> Path:
    """A folder with the first of `choices` that a repository has, and its files that match `others`."""
    from huggingface_hub import snapshot_download

    log.info("Looking up %s", repository)
    for choice in choices:
        try:
            folder = Path(snapshot_download(repository, allow_patterns=[choice, *others]))
        except Exception as cause:  # the hub client passes on its HTTP library's errors
            reason = str(cause).strip().partition("\n")[0]
            raise ModelError(
                f"Cannot download weights from huggingface.co/{repository} ({reason}). "
                f"Check the network, or fetch them yourself. {_AS_FOLDER}"
            ) from None
        if (folder / choice).is_file():
            return folder
    raise ModelError(f"huggingface.co/{repository} has no {' or '.join(choices)}. {CONVERT}")
