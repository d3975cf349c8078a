"""Errors whose message is written for the user, so the command line shows no traceback."""

import difflib
from collections.abc import Iterable, Sequence


class AweSpecError(Exception):
    """Something the user can put right. The message names the place, cause and remedy."""


class SpecError(AweSpecError):
    """A spec, or an override of it, is not valid."""


class DataError(AweSpecError):
    """A dataset, image or manifest is missing, changed or malformed."""


class ModelError(AweSpecError):
    """A backbone or device cannot be used as asked."""


class TrainingError(AweSpecError):
    """A method failed to produce a usable model."""


class LeakError(AweSpecError):
    """A method reached for data that it did not declare."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else the first few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {first_few(sorted(by_folded.values()), 30)}."


def root_cause(error: BaseException) -> str:
    """The innermost error on one line. Libraries bury "Connection refused" at the end of long chains."""
    for _ in range(20):
        error = error.__cause__ or error.__context__ or error
    return " ".join(str(error).split())[:200]


def first_few(items: Sequence[str], limit: int = 5) -> str:
    """A list for a message, cut short if it is long."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
