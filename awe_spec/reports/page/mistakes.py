"""The test images that a method got wrong with the most confidence."""

import base64
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.files import read_limited
from awe_spec.core.units import shots_text
from awe_spec.reports.study import Pair, Study, pair_name, subject
from awe_spec.results.lock import Result

if TYPE_CHECKING:
    import pandas

_SIDE = 160
_MAX_IMAGE_BYTES = 1 << 30


class Mistake(NamedTuple):
    """A test image, and what a model took it for."""

    file_name: str
    label: str
    prediction: str
    confidence: float
    picture: str
    """A small JPEG, in base 64."""


class Gallery(NamedTuple):
    """One result's worst mistakes."""

    title: str
    subject: str
    mistakes: list[Mistake]


def galleries(
    study: Study, count: int, predictions: Callable[[Result], pandas.DataFrame]
) -> Iterator[Gallery]:
    """One for each backbone and test set, with at most `count` images."""
    if count and study.lock is None:
        raise AweSpecError(f"{study.name} has no lock file, so its images are unknown. Leave out --mistakes.")
    for backbone in study.grid.backbones if count else ():
        for pair in study.pairs:
            if (result := _leading_result(study, backbone, pair)) is None:
                continue
            table = predictions(result)
            wrong = table[table.label != table.prediction].sort_values(
                "confidence", ascending=False, kind="stable"
            )
            mistakes = [
                Mistake(Path(row.path).name, row.label, row.prediction, row.confidence, _picture(row.path))
                for row in wrong.drop_duplicates("path").head(count).itertuples()  # a pool repeats images
            ]
            shots = f", {shots_text(result.shots)}, seed {result.seed}" if result.shots else ""
            title = f"{result.method} on {pair_name(pair)}, {backbone}{shots}"
            yield Gallery(title, subject([pair]), mistakes)


def _leading_result(study: Study, backbone: str, pair: Pair) -> Result | None:
    """The first seed of the most accurate method that gives probabilities, at its most shots."""

    def standing(rows: list[Result]) -> tuple[bool, float]:
        return study.is_ranked(rows[0].method), sum(row.accuracy for row in rows) / len(rows)

    by_method = (
        [
            row
            for row in study.cell_rows(backbone, pair, method, max(shots))
            if isinstance(row, Result) and row.ece is not None
        ]
        for method, shots in study.grid.shots.items()
    )
    best = max(filter(None, by_method), key=standing, default=None)
    return best[0] if best else None


def _picture(path: str) -> str:
    """Saving the pixels anew leaves out the file's metadata, such as where a photo was taken."""
    from awe_spec.data.images import decode

    image = decode(read_limited(Path(path), _MAX_IMAGE_BYTES, DataError), path, thumbnail=True, side=_SIDE)
    image.thumbnail((_SIDE, _SIDE))
    image.info.clear()
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return base64.b64encode(content.getvalue()).decode()
