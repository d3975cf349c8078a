"""Settings that are valid but change nothing. Their author believes that something else is running."""

from collections.abc import Iterator

from awe_spec.methods import Endpoint
from awe_spec.spec.fields import Spec
from awe_spec.spec.yaml_tree import Place


def idle_method_settings(spec: Spec) -> Iterator[tuple[Place, str]]:
    """These are refused: results would record a setting that never ran."""
    for index, entry in enumerate(spec.methods):
        for key, why in entry.idle_settings().items():
            yield ("methods", index, key), f"`{key}` has no effect on {entry.name}, since {why}. Remove it."
        for key, why in entry.starts_from.method.idle_settings().items() if entry.starts_from else ():
            place = "methods", index, "starts_from", "method", key
            yield place, f"`{key}` has no effect on the source of {entry.name}, since {why}. Remove it."


def unread_dataset_settings(spec: Spec) -> Iterator[tuple[Place, str]]:
    """These only get a warning, since one list of datasets may serve several lists of methods."""
    entries = spec.entries
    unread = {}
    if all(entry.class_text == "prompts" for entry in entries):
        unread["descriptions"] = "Add the method `descriptions`, or set `class_text` on another"
    if not any("support" in entry.method.declared() for entry in entries):
        unread["support"] = "Add the method `sus-x`"
    if all(
        entry.common.prompts or entry.class_text == "descriptions" or not entry.method.reads_class_vectors
        for entry in entries
    ):
        unread["prompts"] = "Each has its own"
    for index, dataset in enumerate(spec.datasets):
        for key in (key for key in unread if getattr(dataset, key)):
            yield ("datasets", index, key), f"no method reads the `{key}` of {dataset.name}. {unread[key]}."
    if spec.protocol.curves and not any(isinstance(entry.method, Endpoint) for entry in entries):
        yield ("protocol", "curves"), "`curves` has no effect, since no method has an alpha. Remove it."
