"""The figures, and the report page and MLflow's run table in a real browser."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import awe_spec
from awe_spec.results.rows import write_rows
from tests.reports.test_tables import NASTY, rows_of
from tests.support.browser import LAPTOP, PHONE, browser_page
from tests.support.lab import BIRDS, LP, Lab
from tests.support.servers import mlflow_ui

MARKUP = "<img src=x onerror=alert(1)>"
SMALLEST_TEXT = """texts => Math.min(...texts.map(text => {
    const { a, b } = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
}))"""


@pytest.fixture(scope="module")
def page():
    with browser_page() as opened:
        yield opened


@pytest.fixture(scope="module")
def reported(template, tmp_path_factory) -> Lab:
    lab = Lab(shutil.copytree(template, tmp_path_factory.mktemp("reported") / "lab"))
    split = lab.root / "birds/split.json"
    split.write_text(split.read_text().replace(', "blue jay"]', f', "{MARKUP}"]'))
    (lab.root / "bees/images/blue jay").rename(lab.root / "bees/images/.hidden")
    methods = [
        "zero-shot",
        {"method": "lp", **LP},
        {"method": "awe-lp", "name": NASTY, **LP},
        {"method": "wise-lp-oracle", **LP},
    ]
    datasets = [BIRDS | {"eval_sets": [{"name": "night", "images": "bees/images"}]}]
    lab.run(lab.spec(methods, datasets=datasets, shots=[1, 2, 4], seeds=[1, 2], curves=["train", "test"]))
    shutil.rmtree(lab.workspace.cache)
    return lab


def report(lab, **options) -> list[Path]:
    return awe_spec.report(lab.root / "study.yaml", lab.workspace, **options).files


@pytest.fixture(scope="module")
def page_file(reported) -> Path:
    return report(reported, kinds=["html"], cost=True, out=reported.root / "page")[0]


def show(page, file: Path, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(file.as_uri())


def hidden_width(locator) -> int:
    return locator.evaluate("each => each.scrollWidth - each.clientWidth")


def test_every_figure_is_written_the_same_each_time(reported):
    first = {path.name: path.read_bytes() for path in report(reported, kinds=["pdf", "svg", "png"])}
    stems = ["accuracy", "alpha-lp", "rules-lp", "robustness-lp", "curves-lp"]
    assert set(first) == {f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "svg", "png")}
    assert all(path.read_bytes() == first[path.name] for path in report(reported, kinds=["pdf", "svg"]))


def test_the_page_stands_alone_and_names_stay_text(reported, page_file, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(page, page_file, LAPTOP)
    assert [url for url in requests if not url.startswith("data:")] == [page_file.as_uri()]
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert page.locator("h2").first.inner_text() == "Findings"
    assert page.locator("figure h3").all_inner_texts()[:3] == [
        "Accuracy against shots",
        "Accuracy against cost",
        "The alpha that each rule chose, lp",
    ]
    assert not [text for text in page.locator(".panels text").all_text_contents() if "mathdefault" in text]
    for place in ("table.results .name", ".legend li", "#choices label"):
        assert NASTY in map(str.strip, page.locator(place).all_text_contents())
    assert MARKUP in page.locator("table.classes tbody th").all_inner_texts()
    page.get_by_text("birds, local-dir:vit: 19 results").click()
    command = page.locator("table.provenance code").first.inner_text()
    assert awe_spec.verify(command.removeprefix("awe-spec verify "), reported.workspace)[0].matches


def test_a_confusion_matrix_is_headed_by_names_and_shades_only_mistakes(page_file, page):
    show(page, page_file, LAPTOP)
    page.get_by_text("Confusions of zero-shot").first.click()
    matrix = page.locator("table.confusions:visible")
    assert matrix.locator("thead th").all_inner_texts()[1:] == matrix.locator("tbody th").all_inner_texts()
    shares = np.array(matrix.locator("td").all_inner_texts(), int).reshape(3, 3)
    colours = matrix.locator("td").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
    )
    shaded = np.reshape([not colour.endswith(", 0)") for colour in colours], (3, 3))
    assert shares.sum(1).tolist() == [100] * 3 and shares.trace() and shaded.any()
    assert (shaded == (shares > 0) & ~np.eye(3, dtype=bool)).all()


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_the_page_fits_the_screen(page_file, page, width):
    show(page, page_file, width)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert hidden_width(page.locator("html")) == 0
    assert page.locator(".panels text").evaluate_all(SMALLEST_TEXT) >= 11
    table = page.locator("section:has(table.results)").first
    frame, name = table.locator(".scroll"), table.locator("tbody th").first
    assert (hidden_width(frame) > 0) == (width == PHONE)
    table.get_by_text("Scroll sideways").wait_for(state="visible" if width == PHONE else "hidden")
    before = name.bounding_box()["x"]
    frame.evaluate("each => each.scrollLeft = each.scrollWidth")
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)


def test_a_laptop_shows_the_classes_of_thirty_methods(lab, page):
    grid = {"alpha": [step / 100 for step in range(70, 100)]}
    lab.run(lab.spec([{"method": "constant-lp", **LP, "grid": grid}]))
    show(page, report(lab, kinds=["html"])[0], LAPTOP)
    assert page.locator("table.classes thead th").count() == 1 + 30
    assert hidden_width(page.locator(".scroll:has(table.classes)")) == 0


@pytest.fixture(scope="module")
def large_page(tmp_path_factory) -> Path:
    """Of 30 methods and 11 datasets. On `set 05`, each method is a point better than the one before."""
    folder = tmp_path_factory.mktemp("large")
    rows = [
        row
        for method in range(30)
        for k in (1, 16)
        for row in rows_of(
            f"method {method:02}",
            {
                f"set {place:02}": [30 + k + method * place / 5 + seed for seed in range(3)]
                for place in range(11)
            },
            shots=k,
            ece=method / 10,
        )
    ]
    write_rows(folder / "large.csv", rows)
    return awe_spec.report(folder / "large.csv", awe_spec.Workspace(folder), kinds=["html"]).files[0]


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_the_reader_of_a_large_study_chooses_the_dataset_metric_and_methods(large_page, page, width):
    def shown(selector):
        return page.locator(f"{selector}:visible").all_inner_texts()

    show(page, large_page, width)
    assert shown("section h3") == ["Average of 11 datasets, B"] * 2
    page.locator("#dataset").select_option(label="set 05")
    assert shown("section h3") == ["set 05, B"] * 2
    assert shown(".leads li")[0].startswith(
        "1 shot: method 29 leads with 61.00%, 1.00 points ahead of method 28"
    )
    assert shown("tr:has(.rank1) .name") == ["method 29"]
    page.locator("#metric").select_option(label="Expected calibration error (%)")
    assert shown("tr:has(.rank1) .name") == ["method 00"]
    page.get_by_text("Methods: 30 of 30").click()
    page.get_by_role("button", name="Hide all").click()
    page.get_by_label("method 07").check()
    assert shown("table.results .name") == [text.strip() for text in shown(".legend li")] == ["method 07"]
    panel = page.locator(".panels svg:visible")
    assert "set 05" in panel.text_content()
    drawn = panel.locator("g[class]").evaluate_all(
        "all => all.filter(each => getComputedStyle(each).display != 'none').map(each => each.classList[0])"
    )
    assert drawn == ["method-7"] * 2  # its line and its band
    assert hidden_width(page.locator("html")) == 0


def test_the_most_confident_mistakes_are_shown_only_when_asked_for(lab, cli, page):
    (result,) = lab.run(spec := lab.spec(["zero-shot"])).results
    assert cli("report", spec, "--format", "html", "--mistakes", "2")[0] == 0
    show(page, file := lab.workspace.reports / "study/index.html", PHONE)
    table = awe_spec.predictions(result.run_id)
    worst = table[table.label != table.prediction].nlargest(2, "confidence")
    for figure, row in zip(page.locator(".gallery figure").all(), worst.itertuples(), strict=True):
        assert figure.inner_text().startswith(f"{row.label}, taken for {row.prediction}")
        content = base64.b64decode(figure.locator("img").get_attribute("src").partition(",")[2])
        ours, original = (np.mean(Image.open(each), (0, 1)) for each in (io.BytesIO(content), row.path))
        assert ours == pytest.approx(original, abs=2)
    assert "needs the format html" in cli("report", spec, "--format", "md", "--mistakes", "2")[1]
    assert cli("report", spec, "--format", "html")[0] == 0 and "image/jpeg" not in file.read_text()


def test_mlflow_shows_accuracies_after_two_clicks(tracked_lab, page):
    spec = tracked_lab.spec(["zero-shot", {"method": "awe-lp", **LP}], shots=[2, 4], seeds=[1, 2])
    zero_shot = tracked_lab.run(spec, track=True).results[-1]
    with mlflow_ui(tracked_lab.root) as address:
        page.set_viewport_size({"width": LAPTOP, "height": 800})
        page.goto(address)
        page.get_by_role("link", name="study").first.click()
        with page.expect_popup() as opened:
            page.get_by_text("Show the accuracies side by side").click()
        page.goto("about:blank")
        with opened.value as runs:
            runs.get_by_text("3 matching runs").wait_for()
            cells = runs.locator('.ag-cell[col-id="metrics.`accuracy`"]')
            cells.nth(2).wait_for()
            assert pytest.approx(zero_shot.accuracy, abs=0.01) in map(float, cells.all_inner_texts())
            # Nothing lies over the cell, so it is seen without scrolling.
            assert cells.first.evaluate(
                "cell => { const box = cell.getBoundingClientRect();"
                "return cell.contains(document.elementFromPoint(box.right - 5, box.top + 5)) }"
            )
            search = runs.get_by_test_id("search-box")
            search.fill("params.shots = '2' and tags.level = 'mean'")
            search.press("Enter")
            runs.get_by_text("1 matching run").wait_for()
            assert runs.get_by_text("k=2 awe-lp birds", exact=True).is_visible()
