"""The worked example in the docs, installed as another package and run through the command line."""

import re
import sys
from pathlib import Path

from ruamel.yaml import YAML

PAGE = Path(__file__).parents[2] / "docs" / "adding-a-method.md"


def test_the_documented_plugin(lab, tmp_path):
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
