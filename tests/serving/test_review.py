"""What `fit` tells of the photos, and what `predict` does with strangers."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, recall_score

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.models.familiarity import Familiarity
from awe_spec.photos.picks import pick
from awe_spec.photos.review import Comparison
from awe_spec.serving.assessment import Assessment
from awe_spec.serving.sorting import Sorter
from tests.support.browser import LAPTOP, PHONE, browser_page

MARKUP = "<img src=x onerror=alert(1)>"
OPTIONS = awe_spec.FitOptions("local-dir:vit", progress=False)


def fit(folder, **more):
    return awe_spec.fit(folder, "model", options=OPTIONS, track=False, **more)


def write_colours(folder, sizes, seed=0):
    """Classes that even a random model tells apart."""
    random = np.random.default_rng(seed)
    for label, (name, size) in enumerate(sizes.items()):
        Path(folder, name).mkdir(parents=True)
        for number in range(size):
            pixels = 60 + 130 * np.eye(3)[label] + random.normal(0, 8, 3) + random.normal(0, 20, (16, 16, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                f"{folder}/{name}/{label}-{number}.png"
            )


def test_each_classs_score_is_scikit_learns():
    torch.manual_seed(0)
    labels = torch.tensor([0] * 80 + [1] * 15 + [3] * 5)
    logits = torch.randn(100, 4) + torch.tensor([1.0, 0, -9, 0]) + F.one_hot(labels)
    found, guesses = Assessment.of(logits, logits, labels, list("abcd")), logits.argmax(-1)
    tested = [each for each in found.classes if each.held_out]
    assert [each.accuracy for each in tested] == pytest.approx(
        100 * recall_score(labels, guesses, average=None)
    )
    assert found.balanced_accuracy == pytest.approx(100 * balanced_accuracy_score(labels, guesses))
    expected = binomtest(round(0.15 * tested[1].accuracy), 15).proportion_ci(method="wilson")
    assert tested[1].interval == pytest.approx((100 * expected.low, 100 * expected.high), abs=0.01)


def test_wrong_labels_are_found_and_a_refit_is_compared(lab, cli):
    write_colours("photos", {"red": 21, "green": 21, "blue": 21})
    planted = {"red/0-0.png": "green", "green/1-0.png": "blue", "blue/2-0.png": "red"}
    moved = {Path("photos", path).move_into(f"photos/{name}"): path for path, name in planted.items()}
    review = fit("photos").review
    assert ({Path(each.file.path) for each in review.suspects[:3]}, review.earlier) == (set(moved), None)
    for path, home in moved.items():
        path.rename(f"photos/{home}")
    printed = cli("fit", "photos", "--out", "model", "--backbone", "vit", "--no-mlflow")[1]
    assert "replaces: 95.2%. On 63 of the same photos, 3 are now right and 0 now wrong" in printed
    assert json.loads(Path("model/model.json").read_text())["provenance"]["prompts"] == ["a photo of a {}."]


def test_beside_a_test_folder_the_training_labels_are_still_checked(lab):
    write_colours("photos/train", {"red": 12, "green": 12})
    write_colours("photos/test", {"red": 3, "green": 3}, seed=1)
    wrong = Path("photos/train/red/0-0.png").move_into("photos/train/green")
    outcome = fit("photos")
    assert (outcome.assessment.photos, Path(outcome.review.suspects[0].file.path)) == (6, wrong)


def test_only_a_clear_change_is_called_one():
    verdicts = [Comparison(90, 50, {}, 50, *counts).verdict for counts in ((0, 0), (5, 0), (6, 0), (1, 9))]
    assert verdicts == ["no clear difference", "no clear difference", "clearly better", "clearly worse"]


@pytest.fixture
def page():
    with browser_page() as opened:
        yield opened


def test_the_page_in_a_browser(lab, page):
    write_colours("photos", {"red": 14, MARKUP: 12, "blue" * 30: 3})
    write_colours("more", {"any": 30}, seed=1)
    wrong = Path("photos/red/0-0.png").move_into(f"photos/{MARKUP}")
    outcome, requests = fit("photos", unlabelled="more"), []
    assert outcome.method == "gda-pool"
    page.on("request", lambda request: request.url.startswith("data:") or requests.append(request.url))
    page.goto(shutil.copy("model/review.html", lab.root / "alone.html").as_uri())
    assert f"{outcome.assessment.accuracy:.1f}%" in page.inner_text("#accuracy")
    assert page.locator("#more b").all_inner_texts() == ["blue" * 30]
    assert MARKUP in page.locator("#classes tbody th").all_inner_texts()
    assert (page.inner_text("#suspects code"), page.locator("#next img").count()) == (str(wrong), 20)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)") and len(requests) == 1
    for width in (PHONE, LAPTOP):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_picks_go_to_the_groups_that_have_no_label_largest_first():
    torch.manual_seed(0)
    groups = torch.tensor([0] * 60 + [1] * 30 + [2] * 12 + [3])
    pool = torch.eye(16)[groups] + 0.05 * torch.randn(len(groups), 16)
    picked = pick(pool, torch.full((len(pool), 2), 0.5), pool[:2], 2)
    assert groups[picked].tolist() == [1, 2]
    sure_of_1 = torch.where((groups == 1)[:, None], torch.tensor([1.0, 0]), 0.5)
    assert groups[pick(pool, sure_of_1, pool[:2], 1)].tolist() == [2]


def test_one_in_twenty_of_its_own_is_unfamiliar_however_many_copies_there_are():
    torch.manual_seed(0)
    photos, own = (F.normalize(torch.randn(count, 16) + 1, dim=-1) for count in (2000, 5000))
    familiarity = Familiarity.of(photos.repeat(2, 1), torch.arange(2000).repeat(2))
    # Three standard errors of a quantile of 2,000 photos, seen through 5,000.
    assert familiarity.unfamiliar(own).float().mean() == pytest.approx(0.05, abs=0.017)
    assert familiarity.unfamiliar(-own).all()


def test_strangers_are_marked_and_sorted_apart(lab, cli):
    write_colours("photos", {"red": 10, "green": 10})
    write_colours("new", {"a": 0, "b": 0, "blue": 4})
    shutil.copytree("photos/red", "new/red")
    fit("photos")
    Path("sorted/red").mkdir(parents=True)
    Path("sorted/red/0-0.png").write_text("mine")
    for _ in range(2):
        rows = list(csv.DictReader(io.StringIO(cli("predict", "model", "new", "--sort-into", "sorted")[1])))
    assert [row["unfamiliar"] for row in rows] == ["true"] * 4 + ["false"] * 10
    assert {path.name: len(list(path.iterdir())) for path in Path("sorted").iterdir()} == {
        "red": 11,
        "unfamiliar": 4,
    }
    assert Path("sorted/red/0-0.png").read_text() == "mine"
    assert Path("sorted/red/0-0 (2).png").read_bytes() == Path("new/red/0-0.png").read_bytes()


def test_any_label_gets_a_folder_of_its_own_inside(tmp_path):
    (photo := tmp_path / "photo.png").write_text("pixels")
    labels = ["../up", "/root", "..", "a/b", "a:b", "Unfamiliar", "長" * 200]
    sorter = Sorter(tmp_path / "sorted", labels)
    copies = {sorter.copy(photo, label).resolve() for label in (*labels, None)}
    assert (len(copies), {path.parent.parent for path in copies}) == (8, {tmp_path / "sorted"})


def test_names_that_cannot_be_read(lab):
    write_colours("photos", {"0": 4, "1": 4})
    write_colours("loose", {"any": 4})
    with pytest.raises(AweSpecError, match=r"cannot read the class names 0, 猫.*--class-names"):
        fit("loose", classes=["0", "猫"])
    Path("names.csv").write_text("folder,name\n0,red\n1,green\n")
    named = fit("photos", class_names="names.csv").classifier
    Path("photos/0").rename("photos/red"), Path("photos/1").rename("photos/green")
    assert named.classes == ["0", "1"]
    torch.testing.assert_close(
        fit("photos", replace=True).classifier.state["weight"].flip(0), named.state["weight"]
    )
