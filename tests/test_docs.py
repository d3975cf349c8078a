"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

import awe_spec
from awe_spec.api.reporting import open_study
from awe_spec.reports.tables import tables
from tests.support.lab import LP

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/specs.md"])
def test_example_specs_load(page, tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "example.yaml").write_text(text)
    assert len(awe_spec.load_spec(tmp_path / "example.yaml").entries) > 2


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [each.lower().replace(" ", "-") for each in headings], (page, anchor)


def test_the_manuals_table_is_the_committed_result():
    (table,) = tables(open_study(ROOT / "registry/results/eurosat.csv", awe_spec.Workspace()))
    figures = {line.method: [entry.text.rstrip("*¶") for entry in line.entries] for line in table.lines}
    text = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\S+)` \| (?:none|shots)[^|]* \| (.*) \|$", text, re.MULTILINE)
    assert len(rows) == 5
    assert all(cells.split(" | ") == figures[method] for method, cells in rows)


@pytest.mark.parametrize("page", ["specs", "reproducibility", "your-own-photos"])
def test_python_examples_run(page, tracked_lab):
    """As written, but for a tiny backbone and a real run id."""
    lab, (paths, names) = tracked_lab, tracked_lab.test_images()
    (result,) = lab.run(lab.spec([{"method": "lp", **LP}], precision="auto")).results
    (lab.root / "specs").mkdir()
    quickstart = (ROOT / "specs/quickstart.yaml").read_text()
    (lab.root / "specs/quickstart.yaml").write_text(quickstart.replace("ViT-B-32/openai", "local-dir:../vit"))
    for copy in ("photos", "new-photos"):
        shutil.copytree(lab.root / "birds/images", lab.root / copy)
    shutil.copy(paths[0], lab.root / "photo.jpg")
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"), re.DOTALL
    )
    for old, new in {
        "RUN_ID": result.run_id,
        "minutes=10": "minutes=0, backbone='local-dir:vit'",
        "ClipClassifier()": "ClipClassifier(backbone='local-dir:vit')",
    }.items():
        code = code.replace(old, new)
    scope = {"awe_spec": awe_spec, "paths": paths, "names": names}
    exec(code, scope)
    made = {
        "specs": lambda: scope["result"].method == "awe-lp",
        "reproducibility": lambda: scope["model"].classes == sorted(set(names), key=names.index),
        "your-own-photos": lambda: scope["each"].guesses and (lab.root / "model/model.json").is_file(),
    }
    assert made[page]()


def test_the_slurm_script_runs_a_shard(lab, warm_cli):
    spec = lab.spec([{"method": "lp", **LP}], seeds=[1, 2])
    script = "bash", str(ROOT / "examples/slurm-array.sh"), str(spec), "--no-mlflow"
    for number, expected in ((1, "Shard 1/2 has ended"), (2, "Results: ")):
        assert (
            expected in lab.shell(*script, SLURM_ARRAY_TASK_ID=str(number), SLURM_ARRAY_TASK_COUNT="2").stdout
        )


def test_the_tutorial(tracked_lab, warm_cli):
    """As written, but for a tiny backbone."""
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    (tracked_lab.root / "blend.py").write_text(dict(blocks)["python"])
    (tracked_lab.root / "study.yaml").write_text(
        dict(blocks)["yaml"].replace("ViT-B-32/openai", "local-dir:vit")
    )
    tracked_lab.shell("bash", "-e", "-c", "".join(code for language, code in blocks if language == "sh"))
    (table,) = tracked_lab.root.glob("registry/reports/study/**/*.tex")
    assert "Accuracy on" in table.read_text() and "blend" in table.read_text()


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(awe_spec.__all__)
