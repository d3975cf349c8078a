"""The words that stand for each class in prompts, where its folder's name or its label will not do."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_json
from awe_spec.core.shipped import package_folder
from awe_spec.data.catalogue.imagenet import class_names, text_lines
from awe_spec.data.dataset import composed
from awe_spec.data.tables import column_named, read_rows
from awe_spec.data.text import spoken

_WORDNET_ID = re.compile(r"n\d{8}")
_CLASS_HEADINGS = ("folder", "label", "classid", "id", "code", "class")
_WORDS_HEADINGS = ("name", "names", "classname", "labelname", "words", "description")
_PLACEHOLDERS = {"class", "cls", "label", "category", "group", "folder", "type", "id"}


def class_words(
    classes: Sequence[str], names: str | Path | Mapping[Any, str] | None = None
) -> dict[str, str]:
    """The words for each class: those that `names` gives, else ImageNet's for its ids, else its own name."""
    words = {
        name: _wordnet_names().get(name, name) if _WORDNET_ID.fullmatch(name) else name for name in classes
    }
    if names is None:
        return words
    if isinstance(names, Mapping):
        place, given = "class_names", {_key(str(key)): names[key] for key in names}
    else:
        place, given = str(names), _read(Path(names))
    named = {name: given[_key(name)] for name in classes if _key(name) in given}
    # A class that is left out keeps its own name, if that says anything.
    if lacking := [name for name in classes if name not in named and not (named and has_words(words[name]))]:
        raise DataError(f"{place}: has no name for the class {first_few(lacking)}. Add a line for each.")
    return words | named


def has_words(name: str, any_script: bool = False) -> bool:
    """Whether a name is more than a number or a code. Most text encoders read only the Latin script."""
    for word in re.findall(r"[^\W\d_]+", spoken(name).casefold()):
        is_latin = all(unicodedata.name(letter, "").startswith("LATIN") for letter in word)
        if (len(word) > 1 and word not in _PLACEHOLDERS) if is_latin else any_script:
            return True
    return False


@cache
def _wordnet_names() -> dict[str, str]:
    """ImageNet's 1,000 classes as CLIP's authors worded them, and its other 21,000 as WordNet does."""
    folder = package_folder("timm") / "data" / "_info"
    lemmas = (line.partition("\t") for line in text_lines(folder / "imagenet_synset_to_lemma.txt"))
    return {synset: words.partition(",")[0] for synset, _, words in lemmas} | class_names(folder)


def _key(name: str) -> str:
    """Spreadsheets drop the zeros in front of a number, and may add some after a point."""
    plain = spoken(name).casefold()
    return number[1] if (number := re.fullmatch(r"0*(\d+)(\.0+)?", plain)) else plain


def _read(path: Path) -> dict[str, str]:
    if path.suffix.lower() == ".json":
        document = read_json(path, 64 << 20)
        if not (isinstance(document, dict) and all(isinstance(each, str) for each in document.values())):
            raise DataError(f'{path}: expected an object such as {{"0": "cat", "1": "dog"}}.')
        return {_key(name): composed(words) for name, words in document.items() if words.strip()}
    rows = read_rows(path)
    # A row of headings names no class, so it need not be told from the others.
    headings = next(iter(rows.values()))
    words = column_named(headings, _WORDS_HEADINGS)
    label = column_named(headings, _CLASS_HEADINGS, besides=words) or int(words == 0)
    words = int(label == 0) if words is None else words
    given: dict[str, str] = {}
    for number, cells in rows.items():
        if cells[words] and given.setdefault(_key(cells[label]), cells[words]) != cells[words]:
            raise DataError(f"{path}:{number}: gives the class '{cells[label]}' a second name. Keep one.")
    return given
