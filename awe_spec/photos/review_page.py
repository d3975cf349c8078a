"""A fit's review as one page that needs no other file."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from awe_spec.data.images import ImageFile
from awe_spec.photos.classifier import FitOutcome
from awe_spec.photos.review import ENOUGH_PHOTOS, GOOD_ACCURACY

_MISTAKES_SHOWN, _THUMBNAIL_SIDE = 60, 200


def review_page(outcome: FitOutcome) -> str:
    """It has no script, and every name is escaped."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thumbnail"] = _thumbnail
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    review, provenance = outcome.review, outcome.classifier.provenance
    doubted = {each.file for each in review.suspects}
    others = [each for each in review.mistakes if each.file not in doubted]
    return template.render(
        method=outcome.method,
        classes=outcome.classifier.classes,
        provenance=provenance,
        words=provenance.get("class_names", {}),
        found=outcome.assessment,
        review=review,
        other_mistakes=others,
        mistakes_shown=_MISTAKES_SHOWN,
        enough_photos=ENOUGH_PHOTOS,
        good_accuracy=GOOD_ACCURACY,
    )


def _thumbnail(file: ImageFile) -> str:
    image = file.load(thumbnail=True, side=_THUMBNAIL_SIDE).copy()
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.info.clear()  # a photo's comments and location are not to travel with the model
    image.save(content := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
