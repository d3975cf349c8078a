"""Which catalogue dataset a user's dataset is, whatever they have called it."""

from collections.abc import Sequence

from awe_spec.core.hashing import digest
from awe_spec.data.catalogue.entries import catalogue


def catalogue_name(name: str, classes: Sequence[str]) -> str | None:
    """The catalogue dataset with this name, or else the one with these classes."""
    if name in catalogue():
        return name
    wanted = classes_digest(classes)
    return next((entry.name for entry in catalogue().values() if wanted in entry.class_digests), None)


def classes_digest(classes: Sequence[str]) -> str:
    """The same whatever the order of the names, their letter case, and what separates their words."""
    return digest(sorted("".join(filter(str.isalnum, name.casefold())) for name in classes))[:16]
