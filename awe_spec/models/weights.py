"""From a backbone's name to its configuration and a weights file known by its content."""

import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from awe_spec.core.errors import ModelError, suggest
from awe_spec.core.files import read_json
from awe_spec.core.hashing import digest, file_digest, file_stamp
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.shipped import package_folder

log = logging.getLogger(__name__)

HUB_PREFIX, FOLDER_PREFIX = "hf-hub:", "local-dir:"
CONFIG_FILE, WEIGHTS_FILE = "open_clip_config.json", "open_clip_model.safetensors"
_SMALL_FILES = ("*.json", "*.txt", "*.model")
_PREPROCESS_KEYS = ("mean", "std", "interpolation", "resize_mode", "fill_color")
# Hashes of one small tensor of OpenAI's ViT-B-32, ViT-B-16 and RN50. They mark a local copy as
# needing QuickGELU, whatever architecture name it is given.
_OPENAI_MARKS = ("e177646b87cfff6f", "13641507a69f5804", "b01de0277a438f90")


@dataclass(frozen=True)
class Weights:
    architecture: str
    """What open_clip calls the model: a built-in name or `local-dir:<folder>`."""
    config: dict[str, Any]
    preprocess: dict[str, Any]
    path: str
    sha256: str
    tokenizer: str = ""
    """A digest of the tokenizer files that a folder brings, if it uses them."""

    @cached_property
    def key(self) -> str:
        """The same for the same model under any name or path."""
        return digest([self.config, self.preprocess, self.sha256, *filter(None, [self.tokenizer])])


def split_name(name: str) -> tuple[str, str]:
    """The architecture or scheme, and then the weights: a tag, file, folder or hub repository."""
    for prefix in (HUB_PREFIX, FOLDER_PREFIX):
        if name.startswith(prefix):
            return prefix, name.removeprefix(prefix)
    architecture, _, weights = name.partition("/")
    return architecture, weights


def local_path(name: str) -> str | None:
    """The file or folder that a backbone's name points to, if any."""
    architecture, weights = split_name(name)
    is_file = architecture != HUB_PREFIX and ("/" in weights or Path(weights).suffix[1:].isalpha())
    return weights if architecture == FOLDER_PREFIX or is_file else None


def builtin_configs() -> dict[str, Path]:
    return {path.stem: path for path in package_folder("open_clip").glob("model_configs/*.json")}


def check_name(name: str) -> None:
    architecture, weights = split_name(name)
    if architecture not in (HUB_PREFIX, FOLDER_PREFIX, *builtin_configs()):
        raise ModelError(
            f"open_clip has no model '{architecture}'. {suggest(architecture, builtin_configs())}"
        )
    if not weights:
        raise ModelError(f"'{name}' names no weights. Write model/weights, such as ViT-B-32/openai.")


def find_weights(name: str, base: Path, memory: Path, *, download: bool = True) -> Weights | None:
    """Resolve a name; local paths start at `base`. None if it needs a download that is not allowed.

    What was found is noted in the folder `memory`, so later runs need no network and no hashing.
    """
    check_name(name)
    local = local_path(name)
    path = (base / os.path.expanduser(local)).resolve() if local else None
    note = memory / f"{digest([name, str(path)])[:32]}.json"
    noted = read_note(note)
    if noted and all(
        Path(file).is_file() and file_stamp(file) == stamp for file, stamp in noted["stamps"].items()
    ):
        return Weights(**noted["weights"])
    architecture, tag = split_name(name)
    if path is not None:
        weights = from_folder(path) if architecture == FOLDER_PREFIX else _from_file(architecture, path)
    elif not download:
        return None
    else:
        weights = _from_hub(tag) if architecture == HUB_PREFIX else _from_tag(architecture, tag)
    files = [weights.path]
    if weights.architecture.startswith(FOLDER_PREFIX):
        files += map(str, _small_files(Path(weights.path).parent))
    write_note(note, {"weights": asdict(weights), "stamps": {file: file_stamp(file) for file in files}})
    return weights


def _from_tag(architecture: str, tag: str) -> Weights:
    import open_clip

    # open_clip lists some weights only under the variant with the right activation.
    names = (architecture, f"{architecture}-quickgelu")
    entry = next(filter(None, (open_clip.get_pretrained_cfg(name, tag) for name in names)), None)
    if entry is None:
        tags = [tag for name in names for tag in open_clip.list_pretrained_tags_by_model(name)]
        raise ModelError(f"{architecture} has no weights '{tag}'. {suggest(tag, tags)}")
    if not entry["hf_hub"]:
        raise ModelError(f"{architecture}/{tag} is published only as a pickle. {_CONVERT}")
    repository = entry["hf_hub"].rpartition("/")[0]
    config = read_json(builtin_configs()[architecture]) | {"quick_gelu": entry.get("quick_gelu", False)}
    return _describe(architecture, config, entry, _download(repository, [WEIGHTS_FILE]) / WEIGHTS_FILE)


def _from_hub(repository: str) -> Weights:
    return from_folder(_download(repository, [WEIGHTS_FILE, *_SMALL_FILES]))


def _from_file(architecture: str, path: Path) -> Weights:
    import open_clip

    # A file does not say how images were prepared, so follow the architecture's published weights.
    entries = [
        open_clip.get_pretrained_cfg(architecture, tag)
        for tag in open_clip.list_pretrained_tags_by_model(architecture)
    ]
    recipes = [{key: entry.get(key) for key in _PREPROCESS_KEYS} for entry in entries]
    weights = _describe(
        architecture, read_json(builtin_configs()[architecture]), next(iter(recipes), {}), path
    )
    if any(recipe != recipes[0] for recipe in recipes):
        doubt = "differ in how they prepare images"
    elif entries and all(entry.get("quick_gelu") for entry in entries) and not weights.config["quick_gelu"]:
        doubt = "use QuickGELU, while that name means GELU"
    else:
        return weights
    raise ModelError(
        f"{path}: published {architecture} weights {doubt}, and a bare file does not say. {_AS_FOLDER}"
    )


def _small_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _SMALL_FILES for file in folder.glob(pattern))


def from_folder(folder: Path) -> Weights:
    files = sorted(folder.glob("*.safetensors"))
    if not (folder / CONFIG_FILE).is_file() or not (len(files) == 1 or (folder / WEIGHTS_FILE).is_file()):
        raise ModelError(f"{folder}: a model folder needs {CONFIG_FILE} and {WEIGHTS_FILE}.")
    document = read_json(folder / CONFIG_FILE)
    if not isinstance(document, dict) or "model_cfg" not in document:
        raise ModelError(f"{folder / CONFIG_FILE}: has no 'model_cfg'. Use the file that open_clip saved.")
    path = files[0] if len(files) == 1 else folder / WEIGHTS_FILE
    weights = _describe(
        f"{FOLDER_PREFIX}{folder}", document["model_cfg"], document.get("preprocess_cfg", {}), path
    )
    if not weights.config["text_cfg"].get("hf_tokenizer_name"):
        return weights
    files = [file for file in _small_files(folder) if file.name != CONFIG_FILE]
    return replace(weights, tokenizer=digest(list(map(file_digest, files))))


_AS_FOLDER = f"Put {WEIGHTS_FILE} and its {CONFIG_FILE} in a folder, and name it as {FOLDER_PREFIX}FOLDER."
_CONVERT = (
    "Pickles are never loaded. If you trust it, load it with open_clip, save it with "
    "safetensors.torch.save_model(model, 'weights.safetensors'), and name that file."
)


def _describe(architecture: str, config: dict[str, Any], preprocess: dict[str, Any], path: Path) -> Weights:
    from open_clip.transform import PreprocessCfg

    if not path.is_file():
        raise ModelError(f"{path}: no such weights file. Paths are relative to the spec.")
    if path.suffix != ".safetensors":
        raise ModelError(f"{path}: not a .safetensors file. {_CONVERT}")
    vision = config.get("vision_cfg")
    if (
        not vision
        or "text_cfg" not in config
        or (vision.get("timm_model_name") and vision.get("output_tokens"))
    ):
        raise ModelError(
            f"{architecture}: needs a text tower, and an image tower that gives one feature. Choose another."
        )
    named_gelu = "quick_gelu" not in config and f"{architecture}-quickgelu" in builtin_configs()
    config = config | {"quick_gelu": _is_openai(path, named_gelu) or bool(config.get("quick_gelu"))}
    settings = asdict(PreprocessCfg()) | {
        key: value for key, value in preprocess.items() if value is not None
    }
    chosen = json.loads(json.dumps({key: settings[key] for key in _PREPROCESS_KEYS}))
    return Weights(architecture, config, chosen, str(path), file_digest(path))


def _is_openai(path: Path, named_gelu: bool) -> bool:
    try:
        with safe_open(path, "pt") as file:
            if "ln_final.bias" not in file.keys():  # noqa: SIM118
                return False
            bias = file.get_tensor("ln_final.bias")
            matrix = file.get_tensor("text_projection") if "text_projection" in file.keys() else bias  # noqa: SIM118
    except SafetensorError as cause:
        raise ModelError(f"{path}: damaged weights file ({cause}). Fetch it again.") from None
    known = hashlib.sha256(bias.half().numpy().tobytes()).hexdigest()[:16] in _OPENAI_MARKS
    # OpenAI's other models share a trait: matrices that were fp16 beside norms that never were.
    if not known and named_gelu and (matrix == matrix.half()).all() and (bias != bias.half()).any():
        raise ModelError(
            f"{path}: looks like OpenAI's weights, which need QuickGELU. "
            "Add -quickgelu to the model's name. If they are not, name a local-dir: folder."
        )
    return known


def _download(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    log.info("Looking up weights in %s", repository)
    try:
        folder = Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as cause:  # the hub client passes on its HTTP library's errors
        reason = str(cause).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot download weights from huggingface.co/{repository} ({reason}). "
            f"Check the network, or fetch them yourself. {_AS_FOLDER}"
        ) from None
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(f"huggingface.co/{repository} has no {WEIGHTS_FILE}. {_CONVERT}")
    return folder
