"""Other metrics, imported rows, costs, and comparisons that cover the draw of test images."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.reports.statistics import image_variance, interval, mcnemar
from awe_spec.reports.study import Study
from awe_spec.reports.tables import TableOptions, tables
from tests.planning.test_protocols import FIVE, write_five
from tests.reports.test_tables import rows_of
from tests.support.lab import BIRDS, LP

TYPED = "backbone,dataset,method,shots,accuracy,labels_used\nlocal-dir:vit,birds,lp,2,99.5,shots\n"
PLUGIN = """
import torch
import torch.nn.functional as F
from awe_spec.methods import Fitted, Method, register

@register("shifted-text")
class ShiftedText(Method):
    weight: float = 1.0

    def fit(self, given):
        shift = self.weight * given.shots.features().mean(0)
        state = {"weight": given.zero_shot_head + shift, "shift": shift}
        return Fitted(state, {"length": float(shift.norm())})

    def state_for(self, state, text):
        return state | {"weight": text.zero_shot_head + state["shift"]}
"""


def test_a_lower_error_ranks_first_and_a_method_without_it_has_none():
    rows = [
        *rows_of("a", {"x": [80]}, ece=9.04),
        *rows_of("b", {"x": [70]}, ece=2),
        *rows_of("c", {"x": [90]}),
    ]
    (table,) = tables(Study("s", rows), TableOptions("ece", decimals=1, caption="Ours: {title}"))
    assert [(line.entries[0].text, line.entries[0].rank) for line in table.lines] == [
        ("9.0", 0),
        ("2.0", 1),
        ("n/a", 0),
    ]
    assert table.title == "Ours: x, B" and table.notes[0].startswith("Expected calibration")
    for options, message in (
        (TableOptions("ecce"), "mean 'ece'"),
        (TableOptions(columns=["4shots"]), "mean '4 shots'"),
    ):
        with pytest.raises(AweSpecError, match=message):
            tables(Study("s", rows), options)


def test_methods_with_validation_labels_are_ranked_among_themselves():
    accuracies = {"a": 50, "b": 60, "val-a": 90, "val-b": 80}
    rows = [
        row
        for name, value in accuracies.items()
        for row in rows_of(name, {"x": [value]}, labels="shots+val" if "val" in name else "shots")
    ]
    assert [line.entries[0].rank for line in tables(Study("s", rows))[0].lines] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "content",
    [
        TYPED.encode(),
        TYPED.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        TYPED.replace(",", "\t").replace("accuracy", " Accuracy").encode("utf-16"),
    ],
)
def test_imported_rows_are_marked_and_not_ranked(lab, content):
    lab.run(spec := lab.spec(["zero-shot", {"method": "lp", **LP}]))
    before, paper = lab.stored(), lab.root / "paper.csv"
    paper.write_bytes(content)
    line = awe_spec.report(spec, kinds=["md"], imported=[paper]).tables[0].lines[-1]
    assert (line.method, line.labels) == ("lp (paper)", "shots, imported")
    assert (line.entries[0].text, line.entries[0].rank) == ("99.50", 0)
    assert lab.stored() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TYPED.replace("99.5", "99,5"), r"paper\.csv:2: has more values"),
        (TYPED.replace("99.5", "high"), r"paper\.csv:2: accuracy"),
        (TYPED.replace("accuracy", "acc"), "these columns once: accuracy"),
        (TYPED + TYPED.splitlines()[1], "two rows for lp"),
    ],
)
def test_mistakes_in_imported_rows(tmp_path, content, message):
    (tmp_path / "ours.csv").write_text(TYPED)
    (tmp_path / "paper.csv").write_text(content)
    with pytest.raises(AweSpecError, match=message):
        awe_spec.report(tmp_path / "ours.csv", imported=[tmp_path / "paper.csv"], out=tmp_path / "out")


def test_another_specs_results_can_be_imported(lab):
    (theirs,) = lab.run(lab.spec([{"method": "lp", **LP}], name="other")).results
    lab.run(spec := lab.spec(["zero-shot"]))
    line = (
        awe_spec.report(spec, kinds=["md"], imported=[lab.workspace.results / "other.csv"])
        .tables[0]
        .lines[-1]
    )
    assert (line.labels, line.entries[0].numbers["mean"]) == ("shots, imported", theirs.accuracy)


def test_costs_count_the_trainings_behind_alpha_and_times_stay_out_of_the_lock(lab):
    spec = lab.spec(["zero-shot", {"method": "lp", **LP}, {"method": "awe-lp", **LP}], shots=[4])
    rows = {row.method: row for row in lab.run(spec).results}
    made = awe_spec.report(spec, cost=True)
    shown = {
        line.method: [entry.numbers["value"] for entry in line.entries] for line in made.tables[-1].lines
    }
    assert shown["lp"][1] == 3 * (16 + 1) and shown["zero-shot"][1] == 0
    assert rows["awe-lp"].gflop > rows["lp"].gflop > rows["zero-shot"].gflop
    assert shown["awe-lp"][3] > shown["lp"][3] > 0 and 0.1 < shown["lp"][4] < 100
    assert "cost.png" in [file.name for file in made.files]
    assert b"seconds" not in b"".join(lab.stored().values())


def test_the_image_variance_is_what_resampling_images_adds_to_a_bootstrap():
    random = np.random.default_rng(0)
    table = random.normal(size=(4, 1)) * 0.05 + random.normal(size=(1, 60)) + random.normal(size=(4, 60))
    seeds, images = random.integers(4, size=(20_000, 4, 1)), random.integers(60, size=(20_000, 1, 60))
    both, seeds_alone = table[seeds, images].mean((1, 2)).var(), table.mean(1).var() / 4
    assert image_variance(table) == pytest.approx(both - seeds_alone, rel=0.04)


def test_mcnemar_is_the_exact_binomial_test():
    for wins, losses in ((12, 3), (0, 6), (5, 5)):
        found = mcnemar(np.repeat([1, -1, 0], [wins, losses, 40]))
        assert found == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert mcnemar(np.zeros(9)) == 1


@pytest.mark.parametrize(("seeds", "luck"), [(3, 0.0), (3, 0.03), (5, 0.01), (10, 0.0)])
def test_the_full_interval_covers_what_seeds_alone_miss(seeds, luck):
    """Two equally good methods, each better on images of its own. 200 studies make 5 comparisons each."""
    random, missed = np.random.default_rng(seeds), np.zeros((3, 1000), bool)
    for trial in range(1000):
        ease = np.where(random.random((2, 1, 300)) < 0.7, 0.9, 0.1) + random.normal(0, luck, (2, seeds, 1))
        right = 100.0 * (random.random(ease.shape) < ease)
        by_seed, variance = (right[0] - right[1]).mean(1).tolist(), image_variance(right[0] - right[1])
        bounds = interval(by_seed), interval(by_seed, variance), interval(by_seed, variance, 5)
        missed[:, trial] = [not low <= 0 <= high for low, high in bounds]
    # Each limit is 5 in 100, and two standard errors of the simulation.
    assert missed[0].mean() > 0.064 >= missed[1].mean()
    assert missed[2].reshape(-1, 5).any(1).mean() <= 0.081


def test_compare_reads_the_stored_predictions(lab):
    spec = lab.spec(["zero-shot", {"method": "lp", **LP}], shots=[4])
    first, second = (awe_spec.predictions(row.run_id) for row in lab.run(spec).results)
    ours, theirs = (table.label == table.prediction for table in (first, second))
    wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    (found,) = awe_spec.compare(spec, ["lp", "zero-shot"]).differences
    assert found.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert found.image_variance == pytest.approx(np.var(100.0 * ours - 100.0 * theirs) / len(ours))
    shutil.rmtree(lab.workspace.tasks)
    assert "not stored here" in awe_spec.compare(spec, ["lp", "zero-shot"]).tables[0].notes[3]


def test_a_study_goes_from_one_spec_and_a_plugin_file_to_latex(lab, warm_cli):
    write_five(lab)
    (lab.root / "mine.py").write_text(PLUGIN)
    (lab.root / "paper.csv").write_text(
        "backbone,dataset,eval_set,method,shots,accuracy,labels_used\n"
        + "".join(
            f"local-dir:vit,five,five/{half},Theirs & co,2,{value},shots\n"
            for half, value in (("base", 60), ("new", 30))
        )
    )
    grid = {"method": "shifted-text", "grid": {"weight": [1, 2]}}
    spec = lab.spec(
        ["zero-shot", grid, grid | {"name": "tuned", "select": "shots"}],
        datasets=[FIVE | {"transfer_to": [BIRDS]}],
        classes="base-to-new",
    )
    lab.shell("awe-spec", "run", spec.name, "--plugin", "mine.py", "--no-mlflow", "--device", "cpu,cpu")
    options = "--with", "paper.csv", "--decimals", "1", "--caption", "50% of {title}", "--no-figure-titles"
    lab.shell(
        "awe-spec", "report", spec.name, "--plugin", "mine.py", *options, "--format", "tex", "--format", "pdf"
    )
    folder = lab.workspace.reports / "study"
    latex = (folder / "tables.tex").read_text()
    assert r"Theirs \& co & shots, imported & 60.0 & 30.0 & 40.0" in latex and "five to birds" in latex
    logged = awe_spec.report(
        lab.workspace.results / "study.csv",
        kinds=["json"],
        options=TableOptions("length"),
        out=lab.root / "out",
    )
    once, twice = (line.entries[0].numbers["mean"] for line in logged.tables[0].lines[1:3])
    assert twice == pytest.approx(2 * once, abs=1e-3)
    lock = json.loads(lab.stored()["study.lock.json"])
    assert lock["plugins"]["tuned"] == [{"file": "mine.py"}]
    if shutil.which("pdflatex") is None:
        pytest.skip("needs pdflatex")
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}"
        r"\includegraphics{sensitivity-shifted-text}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, check=True, capture_output=True)
    assert "tab:five-local-dir-vit-2-shots-accuracy" in (folder / "paper.aux").read_text()
