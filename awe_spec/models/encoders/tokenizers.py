"""Each model's own tokenizer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.core.files import read_json
from awe_spec.models.backbone_names import FOLDER_PREFIX, TRANSFORMERS_PREFIX
from awe_spec.models.weights import fetch_files

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"]


def load_tokenizer(architecture: str, text_config: Mapping[str, Any]) -> Any:
    """A function from sentences to padded ids, with a `context_length`."""
    import open_clip

    if folder := siglip_tokenizer_folder(architecture, text_config):
        return SiglipTokenizer(folder, text_config)
    if architecture.startswith(TRANSFORMERS_PREFIX):
        return open_clip.SimpleTokenizer(context_length=text_config["context_length"])
    try:
        return open_clip.get_tokenizer(architecture)
    except ImportError as cause:
        raise ModelError(f"{architecture} needs another package: pip install {cause.name}") from None


def siglip_tokenizer_folder(architecture: str, text_config: Mapping[str, Any]) -> Path | None:
    """None for other models. open_clip would read SigLIP's through transformers, which fails on it."""
    if "siglip" not in (repository := text_config.get("hf_tokenizer_name") or "").lower():
        return None
    folder = Path(architecture.partition(":")[2])
    if (
        architecture.startswith((FOLDER_PREFIX, TRANSFORMERS_PREFIX))
        and (folder / TOKENIZER_FILES[0]).is_file()
    ):
        return folder
    return fetch_files(repository, TOKENIZER_FILES[:1], TOKENIZER_FILES[1:])


class SiglipTokenizer:
    """SigLIP reads its text at the last position, so every sentence is padded to the full length."""

    def __init__(self, folder: Path, text_config: Mapping[str, Any]) -> None:
        from open_clip.tokenizer import get_clean_fn
        from tokenizers import Tokenizer

        self.context_length: int = text_config["context_length"]
        self._clean = get_clean_fn(text_config.get("tokenizer_kwargs", {}).get("clean", "whitespace"))
        loaded: Any = Tokenizer.from_file(str(folder / TOKENIZER_FILES[0]))
        # transformers holds this library below 1.0, where there is nothing to compile.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._padding = self._tokenizer.token_to_id(read_json(folder / TOKENIZER_FILES[1])["pad_token"])

    def __call__(self, sentences: Sequence[str]) -> Tensor:
        tokens = torch.full((len(sentences), self.context_length), self._padding)
        for row, sentence in zip(tokens, sentences, strict=True):
            *words, end = self._tokenizer.encode(self._clean(sentence)).ids
            kept = [*words[: self.context_length - 1], end]
            row[: len(kept)] = torch.tensor(kept)
        return tokens
