"""The progress bar keeps moving while a slow method classifies."""

import pytest

from awe_spec.runtime.progress import Progress
from tests.methods.test_test_time import MAPLE, with_source
from tests.support.lab import FT

PROMPTED = {"views": 3, "starts_from": {"dataset": "bees", "shots": 2, "method": MAPLE}}


def first_report(lab, monkeypatch, method, at_once):
    """The share of the work at the first report, once the reports are seen to rise to 1."""
    kinds, reached = [], []
    monkeypatch.setattr(Progress, "start", lambda _, tasks: kinds.append(tasks[0].kind))
    monkeypatch.setattr(Progress, "reach", lambda _, fraction: reached.append((kinds[-1], fraction)))
    monkeypatch.setattr("awe_spec.methods.predictor._IMAGES_AT_ONCE", at_once)
    lab.run(with_source(lab, [method]))
    slow = "sweep alpha" if "oracle" in method["method"] else "evaluate"
    fractions = [fraction for kind, fraction in reached if kind == slow]
    assert fractions == sorted(fractions) and fractions[-1] == 1
    return fractions[0]


@pytest.mark.parametrize(
    "method",
    [
        {"method": "tpt", "views": 3},
        {"method": "promptalign", **PROMPTED},
        {"method": "zero", **PROMPTED},
        {"method": "cocoop", "epochs": 1},
        {"method": "wise-ft-oracle", **FT},
    ],
    ids=lambda method: method["method"],
)
def test_a_slow_method_reports_its_way_through_the_images(lab, monkeypatch, method):
    first = first_report(lab, monkeypatch, method, at_once=8)
    assert first < 4 / len(lab.test_images()[0])  # within the first half of the first part


@pytest.mark.parametrize("method", [MAPLE, {"method": "2sfs", "steps": 2}], ids=["maple", "2sfs"])
def test_a_hooked_tower_reports_each_batch(lab, monkeypatch, method):
    first = first_report(lab, monkeypatch, method, at_once=20)  # a batch is 8 or 16 images
    assert first < 19 / len(lab.test_images()[0])  # before the first part ends
