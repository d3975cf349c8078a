"""The progress bar keeps moving while a slow method classifies."""

import pytest

from awe_spec.runtime.progress import Progress
from tests.methods.test_test_time import MAPLE, with_source
from tests.support.lab import FT

PROMPTED = {"views": 3, "starts_from": {"dataset": "bees", "shots": 2, "method": MAPLE}}


@pytest.mark.parametrize(
    "method",
    [
        {"method": "tpt", "views": 3},
        {"method": "promptalign", **PROMPTED},
        {"method": "zero", **PROMPTED},
        {"method": "cocoop", "epochs": 1},
        MAPLE,
        {"method": "2sfs", "steps": 2},
        {"method": "wise-ft-oracle", **FT},
    ],
    ids=lambda method: method["method"],
)
def test_a_slow_method_reports_its_way_through_the_images(lab, monkeypatch, method):
    kinds, reached = [], []
    monkeypatch.setattr(Progress, "start", lambda _, tasks: kinds.append(tasks[0].kind))
    monkeypatch.setattr(Progress, "reach", lambda _, fraction: reached.append((kinds[-1], fraction)))
    monkeypatch.setattr("awe_spec.methods.predictor._IMAGES_AT_ONCE", 20)
    lab.run(with_source(lab, [method]))
    slow = "sweep alpha" if "oracle" in method["method"] else "evaluate"
    fractions = [fraction for kind, fraction in reached if kind == slow]
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert fractions[0] < 19 / len(lab.test_images()[0])  # before the first part ends
