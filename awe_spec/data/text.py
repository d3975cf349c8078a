"""The sentences that describe each class: filled-in prompt templates, or a description file."""

from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_json
from awe_spec.data.dataset import composed

DEFAULT_PROMPTS = ("a photo of a {}.",)


def spoken(class_name: str) -> str:
    """A class's name as it goes into a prompt."""
    return " ".join(composed(class_name).replace("_", " ").split())


def check_prompt(template: str) -> str:
    """Refuse a template that has no place for the class name."""
    if "{}" not in template:
        raise ValueError(
            f"the prompt '{template}' has no {{}} for the class name. Write it like 'a photo of a {{}}.'"
        )
    if template[0] in "\u2018\u201c" and template[-1] in "\u2019\u201d":
        raise ValueError(
            f"the prompt {template} is in curly quotes, which would be part of it. Use straight ones"
        )
    return template


def fill(templates: Sequence[str], classes: Sequence[str]) -> list[list[str]]:
    """For each class, every template with its name put in."""
    # Not str.format: other braces, in a template or a name, are plain text.
    return [[template.replace("{}", name) for template in templates] for name in map(spoken, classes)]


def read_descriptions(path: Path, classes: Sequence[str]) -> list[list[str]]:
    """Each class's sentences, matched by name whatever the letter case or underscores."""
    document = read_json(path, 64 << 20)
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected an object that maps each class name to a list of sentences.")
    sentences: dict[str, list[str]] = {}
    for name, value in document.items():
        texts = [value] if isinstance(value, str) else value
        if (
            not isinstance(texts, list)
            or not all(isinstance(text, str) for text in texts)
            or not "".join(texts).strip()
        ):
            raise DataError(f"{path}: '{name}' needs a list with at least one sentence.")
        if sentences.setdefault(spoken(name).casefold(), texts) is not texts:
            raise DataError(f"{path}: the class '{name}' appears twice. Merge the two lists.")
    wanted = [spoken(name).casefold() for name in classes]
    if lacking := [name for name, key in zip(classes, wanted, strict=True) if key not in sentences]:
        unused = sorted(set(sentences) - set(wanted))
        raise DataError(
            f"{path}: no descriptions for {first_few(lacking, 20)}. "
            f"Keys that match no class: {first_few(unused, 20) or 'none'}. Rename or add them."
        )
    return [[text for text in sentences[key] if text.strip()] for key in wanted]
