"""What a spec's classes are called in prompts, and whether a model can read that."""

import logging
from collections.abc import Iterable

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.class_names import class_words, has_words
from awe_spec.data.splits import Splits
from awe_spec.models.backbone import Backbone
from awe_spec.spec.fields import Spec, TransferTarget

log = logging.getLogger(__name__)

_MULTILINGUAL_VOCABULARY = 100_000  # CLIP's has 49,000 tokens, and SigLIP 2's has 256,000


def open_class_words(dataset: TransferTarget, splits: Splits, spec: Spec) -> dict[str, str]:
    """By class. Empty while the classes are not known."""
    names = spec.locate(dataset.class_names) if dataset.class_names else None
    return class_words(splits.classes, names) if splits.has_class_names else {}


def unreadable_names(words: Iterable[str], backbone: Backbone, has_own_prompts: bool) -> list[str]:
    """Those that mean nothing to the model. A prompt such as 'the digit {}' gives a number a meaning."""
    text = backbone.text.config
    any_script = "hf_model_name" in text or text.get("vocab_size", 0) > _MULTILINGUAL_VOCABULARY
    return [
        name for name in words if not (has_words(name, any_script) or (has_own_prompts and name.isascii()))
    ]


def check_readable(
    dataset: TransferTarget, words: dict[str, str], backbones: list[Backbone], spec: Spec
) -> None:
    """Beside methods that have labels, zero-shot at chance is a fair baseline. Alone it is a mistake."""
    entries = spec.entries
    has_own = bool(dataset.prompts) or all(
        each.common.prompts or each.class_text != "prompts" for each in entries
    )
    unreadable = min((unreadable_names(words.values(), each, has_own) for each in backbones), key=len)
    by_names = [not each.method.declared() - {"unlabelled"} for each in entries]
    if dataset.images and unreadable and any(by_names):
        problem = (
            f"{dataset.name}: the model cannot read the class names {first_few(unreadable)}, so methods "
            "without labels can only guess. Set `class_names` to a CSV file that gives each in English words."
        )
        if len(unreadable) == len(words) and all(by_names):
            raise DataError(problem)
        log.warning(problem)
