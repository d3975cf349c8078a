"""The sentences that stand for each class, for one method on one dataset."""

from collections.abc import Mapping, Sequence

from awe_spec.data.splits import Splits
from awe_spec.data.text import fill
from awe_spec.inputs.descriptions import Descriptions
from awe_spec.models.features import FeatureSource
from awe_spec.spec.method_entry import MethodEntry
from awe_spec.tasks.embed_text import EmbedText

_USUAL_DESCRIPTIONS = 50  # a class, to count the work of those not yet fetched


def templates_for(entry: MethodEntry, chosen: Sequence[str] | None, usual: Sequence[str]) -> tuple[str, ...]:
    """The method's prompts, or else those `chosen` for the dataset, its authors', or the `usual` ones."""
    if entry.class_text == "descriptions":
        return ()
    return tuple(entry.common.prompts or chosen or entry.method.prompts_by_default or usual)


def text_task(
    source: FeatureSource,
    dataset: Splits,
    templates: Sequence[str],
    described: bool = False,
    descriptions: Descriptions | None = None,
    words: Mapping[str, str] = {},
) -> EmbedText:
    """The task that embeds the filled-in templates, and if `described` the descriptions too.

    `words` stand for the classes that they name.
    """
    names = [words.get(name, name) for name in dataset.classes]
    sentences = fill(templates, names)
    prompts = [text for texts in sentences for text in texts]
    for own, name in zip(sentences, dataset.classes if described else (), strict=False):
        own += descriptions[name] if descriptions else [name] * _USUAL_DESCRIPTIONS
    return EmbedText(dataset.name, source, names, sentences, prompts, described and not descriptions)
