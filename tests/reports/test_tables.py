import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.reports import formats
from awe_spec.reports.findings import findings
from awe_spec.reports.statistics import interval
from awe_spec.reports.study import Study
from awe_spec.reports.tables import tables
from awe_spec.results.rows import Row, read_rows, write_rows

NASTY = "=SUM(1) <b>&_50% [x]|$\\y^~#{}"


def rows_of(method, by_dataset, shots=4, labels="shots", backbone="B", **more):
    return [
        Row(
            backbone=backbone,
            dataset=name,
            eval_set=name,
            method=method,
            shots=shots,
            seed=seed if shots else 0,
            accuracy=value,
            labels_used=labels,
            run_id="0",
            **more,
        )
        for name, values in by_dataset.items()
        for seed, value in enumerate(values, 1)
    ]


ROWS = [
    *rows_of("a-oracle", {"x": [99, 99, 99], "y": [99, 99, 99]}, labels="shots+val"),
    *rows_of("best", {"x": [80, 82, 87], "y": [60, 62, 61]}),
    *rows_of(NASTY, {"x": [78, 79, 83], "y": [61, 60, 61]}, capped=True, carried=True),
    *rows_of("zero", {"x": [50], "y": [40]}, shots=0, labels="none"),
]


def cells(table):
    return {line.method: (line.entries[0].text, line.entries[0].rank) for line in table.lines}


def test_means_spreads_ranks_and_marks():
    average, x, _ = tables(Study("s", ROWS))
    assert cells(average) == {
        "best": ("72.00 ± 2.00", 1),
        NASTY: ("70.33 ± 1.44*†", 2),
        "zero": ("45.00", 0),
        "a-oracle": ("99.00 ± 0.00", 0),
    }
    assert cells(x)["best"][0] == f"83.00 ± {np.std([80, 82, 87], ddof=1):.2f}"
    assert [line.labels for line in x.lines][-2:] == ["none", "shots+val"]
    assert "standard deviation" in x.notes[0]


def test_an_average_never_hides_a_gap():
    average, x, y = tables(Study("s", [row for row in ROWS if row.label != ("B", "x", "x", "best", 4, 3)]))
    assert cells(average)["best"] == ("missing (5/6)", 0)
    assert cells(x)["best"] == ("81.00 ± 1.41 (2/3)", 0)
    assert cells(y)["best"] == ("61.00 ± 1.00", 1)


def test_the_backbone_and_label_free_layouts():
    rows = [
        row
        for name in ("B", "C")
        for row in rows_of("zero", {"x": [50], "y": [40]}, 0, "none", name, transductive=True)
    ]
    first, _, across = tables(Study("s", rows))
    assert (first.columns, across.columns) == (["x", "y", "Average of 2 datasets"], ["B", "C"])
    assert first.lines[0].labels == "none, transductive"


@pytest.mark.parametrize(
    ("accuracies", "ranks"),
    [
        ([80, 80, 70], [1, 1, 0]),
        ([80, 80, 70, 60], [1, 1, 0, 0]),
        ([80, 70, 70, 60], [1, 2, 2, 0]),
        ([80, 70, 70], [1, 0, 0]),
        ([80, 80], [0, 0]),
    ],
)
def test_ties_share_a_place_and_the_last_has_none(accuracies, ranks):
    rows = [
        row for name, value in zip("abcd", accuracies, strict=False) for row in rows_of(name, {"x": [value]})
    ]
    assert [line.entries[0].rank for line in tables(Study("s", rows))[0].lines] == ranks


def test_nothing_is_ranked_across_backbones():
    """The worse method on the strong backbone beats the better one on the weak backbone."""
    accuracies = {("weak", "a"): 50, ("weak", "b"): 40, ("strong", "a"): 80, ("strong", "b"): 90}
    study = Study(
        "s",
        [
            row
            for (backbone, name), value in accuracies.items()
            for row in rows_of(name, {"x": [value]}, backbone=backbone)
        ],
    )
    ranks = [[[entry.rank for entry in line.entries] for line in table.lines] for table in tables(study)]
    assert ranks == [[[0], [1]], [[1], [0]], [[0, 1], [1, 0]]]
    leaders = {each.title: each.leads[0].leader for each in findings(study, lambda _: None)}
    assert leaders == {"x, strong": "b", "x, weak": "a"}


@pytest.mark.parametrize(
    ("theirs", "more", "sentence", "verdict"),
    [
        ([70, 72, 76], {}, "leads with 83.00%, 10.33 points ahead of b.", "Beyond noise (+8.9 to +11.8)."),
        ([82, 81, 83], {}, "leads with 83.00%, 1.00 points ahead of b.", "Within noise (-6.5 to +8.5)."),
        ([87, 82, 80], {}, "ties with b at 83.00%.", ""),
        ([70, 72], {}, "leads with 81.00%, 10.00 points ahead of b.", "It takes 3 seeds"),
        (
            [70, 72, 76],
            {"same_shots": True},
            "leads with 83.00%, 10.33 points ahead of b§.",
            "Every seed had",
        ),
    ],
)
def test_findings_say_whether_a_lead_is_noise(theirs, more, sentence, verdict):
    rows = [
        *rows_of("a", {"x": [80, 82, 87][: len(theirs)]}),
        *rows_of("b", {"x": theirs}, **more),
        *rows_of("oracle", {"x": [99] * len(theirs)}, labels="shots+val"),
    ]
    ((lead,),) = (each.leads for each in findings(Study("s", rows), lambda _: None))
    assert (lead.leader, lead.sentence, lead.is_clear) == ("a", sentence, verdict.startswith("Beyond"))
    assert lead.verdict.startswith(verdict) and bool(lead.verdict) == bool(verdict)


def test_names_stay_text(tmp_path):
    found = tables(Study("s", ROWS))
    assert f"'{NASTY}" in {row["method"] for row in csv.DictReader(io.StringIO(formats.csv(found)))}
    assert NASTY in {record["method"] for record in json.loads(formats.as_json(found))}
    assert r"\<b\>\&\_50% \[x\]\|" in formats.markdown(found)
    write_rows(tmp_path / "s.csv", ROWS)
    assert read_rows(tmp_path / "s.csv") == sorted(ROWS, key=lambda row: row.label)
    assert ",=" not in (tmp_path / "s.csv").read_text()


@pytest.mark.skipif(
    not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs LaTeX and Poppler"
)
def test_latex_compiles_and_names_stay_text(tmp_path):
    body = formats.latex(tables(Study("s", [*ROWS, *rows_of(r"[1]\input{absent}", {"x": [1, 2, 3]})])))
    (tmp_path / "t.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + f"\n{body}\\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], cwd=tmp_path, check=True
    )
    text = subprocess.run(
        ["pdftotext", "t.pdf", "-"], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert r"[1]\input{absent}" in text and "72.00" in text


def test_a_report_needs_only_the_results_file_and_no_torch(tmp_path):
    write_rows(tmp_path / "s.csv", ROWS)
    program = (
        "import sys, awe_spec; awe_spec.report('s.csv', kinds=['tex', 'html']); assert 'torch' not in "
        "sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.glob("registry/reports/s/[!.]*")) == [
        "index.html",
        "tables.tex",
    ]
    frame = awe_spec.results_frame(tmp_path / "s.csv")
    assert frame.groupby("method").accuracy.mean()["best"] == 72


def test_a_report_on_a_slice_shows_the_rest_of_the_spec_as_missing(lab, cli):
    spec = lab.spec(["zero-shot", {"method": "lp", "steps": 5}], seeds=[1, 2], shots=[1, 2])
    lab.run(awe_spec.load_spec(spec, ["methods.lp.steps=3"]), only=awe_spec.Selection(shots=[1], seeds=[1]))
    status, printed = cli("report", spec, "--format", "md", "--set", "methods.lp.steps=3")
    assert status == 0 and "(1/2)" in printed and "missing (0/2)" in printed
    assert "1 stale result of lp (changed: settings)" in cli("report", spec, "--format", "md")[1]


def test_compare_is_a_paired_t_interval(tmp_path, cli):
    write_rows(path := tmp_path / "s.csv", ROWS)
    average, x, y = awe_spec.compare(path, ["best", NASTY]).differences
    assert x.interval == pytest.approx(
        tuple(stats.ttest_rel([80, 82, 87], [78, 79, 83]).confidence_interval())
    )
    corrected = stats.ttest_rel([80, 82, 87], [78, 79, 83]).confidence_interval(1 - 0.05 / 3)
    assert x.full_interval == pytest.approx(tuple(corrected))
    assert x.interval[0] > 0 and (x.verdict, y.verdict) == ("no clear difference",) * 2
    assert average.mean == pytest.approx(5 / 3)
    assert awe_spec.compare(path, ["zero", "best"]).differences[1].verdict == "lower"
    assert awe_spec.compare(path, ["zero", "best"]).differences[1].mean == -33
    write_rows(other := tmp_path / "t.csv", rows_of("best", {"x": [79, 80]}))
    status, printed = cli("compare", path, other)
    assert (status, "+1.50" in printed, "too few seeds to tell" in printed) == (0, True, True)
    write_rows(other, rows_of("best", {"x": [79, 80]}, eval_images=7))
    with pytest.raises(AweSpecError, match="cannot be paired"):
        awe_spec.compare(path, other=other)
    assert "Did you mean 'best'" in cli("compare", path, "bets", "zero")[1]


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_covers_the_true_difference_95_times_in_100(seeds):
    random = np.random.default_rng(seeds)
    draw = random.normal(0, 0.04, (3000, seeds))  # the luck of the shots, which both methods share
    first, second = (
        random.binomial(2000, mean + draw + random.normal(0, 0.01, draw.shape)) / 20 for mean in (0.72, 0.70)
    )
    covered = [low <= 2 <= high for low, high in map(interval, (first - second).tolist())]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.013)
