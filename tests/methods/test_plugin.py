"""The worked example in the docs, installed as another package and run through the command line."""

import re
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import awe_spec

PAGE = Path(__file__).parents[2] / "docs" / "adding-a-method.md"


def test_the_documented_plugin(lab, tmp_path, warm_cli):
    found = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    blocks = dict(reversed(found))  # the worked example is the first block of each language
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "prototypes.py").write_text(blocks["python"])
    (source / "pyproject.toml").write_text(blocks["toml"])
    lab.shell(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "--target",
        str(site),
        str(source),
    )
    spec = lab.spec(["zero-shot", *YAML(typ="safe").load(blocks["yaml"])["methods"]], shots=8)
    lab.shell("awe-spec", "run", str(spec), "--no-mlflow", PYTHONPATH=str(site))
    accuracy = {
        line.split(",")[3]: float(line.split(",")[6])
        for line in lab.stored()["study.csv"].decode().splitlines()[1:]
    }
    assert min(accuracy["prototypes"], accuracy["awe-prototypes"]) > accuracy["zero-shot"]

    (site / "prototypes.py").write_text(blocks["python"].replace("F.normalize(sums)", "sums"))
    assert re.search(r"train +5 +1 +4", lab.shell("awe-spec", "plan", str(spec), PYTHONPATH=str(site)).stdout)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\n1 / 0", r"bad\.py:2: the plug-in fails with ZeroDivisionError"),
        ("def (", r"SyntaxError.*line 1"),
        ("x = 1", "registers no method"),
    ],
)
def test_a_faulty_plugin_file(tmp_path, code, message):
    (tmp_path / "bad.py").write_text(code)
    with pytest.raises(awe_spec.AweSpecError, match=message):
        awe_spec.load_plugin(tmp_path / "bad.py")


def test_a_plugin_file_reaches_the_dvc_stages(lab, warm_cli):
    (lab.root / "mine.py").write_text(
        re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[0]
    )
    lab.shell("awe-spec", "init", lab.spec(["prototypes"]).name, "--plugin", "mine.py")
    stages = YAML(typ="safe").load(lab.root / "dvc.yaml")["stages"]
    assert "mine.py" in stages["run-study"]["deps"]
    assert all(
        "--plugin mine.py" in str(stages[name]["cmd"])
        for name in ("splits-birds", "status-study", "run-study")
    )
