"""A study made by `awe-spec init`, reproduced, edited and handed to a colleague."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import awe_spec
from awe_spec.tracking.dvc_pipeline import write_pipeline
from tests.support.lab import BIRDS, FT, LP, Lab
from tests.support.stand_ins import write_image


def commit(lab):
    lab.shell("git", "add", "--all")
    lab.shell(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--quiet", "-m", "Save"
    )


def stages_run(lab) -> list[str]:
    """Apart from those that only check for stale results, which always run."""
    lines = lab.shell("dvc", "repro").stdout.splitlines()
    names = [line.split("'")[1] for line in lines if line.startswith("Running stage")]
    return [name for name in names if not name.startswith("status-")]


def clone(lab, name) -> Lab:
    lab.shell("git", "clone", "--quiet", ".", f"../{name}")
    return Lab(lab.root.parent / name)


def test_repro_metrics_push_and_pull(lab, cli, warm_cli, tmp_path):
    methods = ["zero-shot", {"method": "awe-ft", **FT}]
    lab.spec(methods)
    lab.spec(["zero-shot"], name="other", datasets=["digits"], max_eval_images=20)
    assert cli("init", "study.yaml", "other.yaml")[0] == 0
    lab.spec(["zero-shot"], name="unrun", datasets=[BIRDS | {"name": "unrun"}])
    awe_spec.init(specs=["unrun.yaml"], pipeline="paper/dvc.yaml")
    assert "analytics = false" in (lab.root / ".dvc/config").read_text()
    commit(lab)

    fresh = clone(lab, "fresh")
    assert sorted(stages_run(fresh)) == [
        "other",
        "run-other",
        "run-study",
        "splits-birds",
        "splits-digits",
        "study",
    ]
    assert stages_run(fresh) == []
    assert "awe-ft k=2" in fresh.shell("dvc", "metrics", "show").stdout
    commit(fresh)

    fresh.spec([*methods, {"method": "lp", **LP}])
    assert fresh.to_run(fresh.root / "study.yaml") == {"train": 1, "evaluate": 1}
    assert stages_run(fresh) == ["splits-birds", "run-study", "study"]
    difference = json.loads(fresh.shell("dvc", "metrics", "diff", "--json").stdout)
    assert list(difference["registry/metrics/study.json"]) == ["birds.lp k=2"]
    fresh.shell("dvc", "plots", "show")
    assert '"method": "awe-ft"' in (fresh.root / "dvc_plots/index.html").read_text()

    fresh.shell("dvc", "remote", "add", "--default", "shelf", str(tmp_path / "remote"))
    fresh.shell("dvc", "push")
    commit(fresh)
    colleague = clone(fresh, "colleague")
    colleague.shell("dvc", "pull")
    assert sorted(stages_run(colleague)) == ["other", "study"]  # only the reports
    outcome = colleague.run(colleague.root / "study.yaml")
    assert outcome.trainings == 0 and colleague.stored() == fresh.stored()
    assert "delta.visual.proj" in colleague.checkpoint(outcome.results[0]).state


def test_init_in_an_empty_folder_is_safe_to_repeat(tmp_path):
    workspace = awe_spec.Workspace(tmp_path)
    (tmp_path / "dvc.yaml").write_text("stages:\n  mine:  # keep me\n    cmd: echo\n")
    assert awe_spec.init(workspace) == ["splits-digits", "status-quickstart", "run-quickstart", "quickstart"]
    files = {
        name: (tmp_path / name).read_text() for name in ("dvc.yaml", ".gitignore", "specs/quickstart.yaml")
    }
    awe_spec.init(workspace)
    assert files == {name: (tmp_path / name).read_text() for name in files}
    assert "# keep me" in files["dvc.yaml"] and "review.html" in files[".gitignore"].split()
    for name in ("second", "mine"):
        (tmp_path / f"{name}.yaml").write_text(files["specs/quickstart.yaml"].replace("name: quickstart", ""))
    awe_spec.init(workspace, specs=["second.yaml"])
    assert (tmp_path / "dvc.yaml").read_text().count("awe-spec splits") == 2
    with pytest.raises(awe_spec.AweSpecError, match="stage 'mine' of your own"):
        awe_spec.init(workspace, specs=["mine.yaml"])


def test_the_committed_pipelines_match_the_shipped_specs(tmp_path):
    repository, workspace = Path(__file__).parents[2], awe_spec.Workspace(tmp_path)
    specs = [
        awe_spec.load_spec(path)
        for path in sorted(shutil.copytree(repository / "specs", tmp_path / "specs").iterdir())
    ]
    for pipeline, default in (("dvc.yaml", True), ("paper/dvc.yaml", False)):
        write_pipeline(
            [spec for spec in specs if (spec.name == "quickstart") == default], workspace, tmp_path / pipeline
        )
        assert (tmp_path / pipeline).read_text() == (repository / pipeline).read_text()


def test_stages_follow_a_changed_spec_and_never_collide(lab):
    def write(*specs):
        write_pipeline([awe_spec.load_spec(each) for each in specs], lab.workspace, lab.root / "dvc.yaml")
        return (lab.root / "dvc.yaml").read_text()

    assert "splits-birds" in write(lab.spec(["lp"]))
    assert "splits-birds" not in write(lab.spec(["lp"], datasets=[BIRDS | {"name": "others"}]))
    (lab.root / "study.yaml").unlink()
    assert "study" not in write(lab.spec(["lp"], name="next"))
    with pytest.raises(awe_spec.AweSpecError, match="another `name`"):
        write(lab.spec(["lp"], name="lr0.1"), lab.spec(["lp"], name="lr0_1"))


PLUGIN = """
from awe_spec.methods import Fitted, Method, register

@register("flipped")
class Flipped(Method):
    def fit(self, given):
        return Fitted({"weight": SIGN * given.zero_shot_head})
"""


def test_repro_notices_new_code_a_new_photo_and_a_new_name(lab, warm_cli, monkeypatch, tmp_path):
    site = tmp_path / "site"
    (site / "flipped-0.1.dist-info").mkdir(parents=True)
    (site / "flipped-0.1.dist-info/METADATA").write_text("Name: flipped\nVersion: 0.1\n")
    (site / "flipped-0.1.dist-info/entry_points.txt").write_text("[awe_spec.methods]\nflipped = flipped\n")
    (site / "flipped.py").write_text(PLUGIN.replace("SIGN", "1"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), *sys.path]))
    spec = lab.spec(["flipped"], datasets=[{"name": "birds", "images": "birds/images"}])
    lab.shell("awe-spec", "init", spec.name)
    assert "run-study" in stages_run(lab)
    before = (metrics := lab.root / "registry/metrics/study.json").read_text()
    lock = json.loads(lab.stored()["study.lock.json"])
    assert lock["plugins"] == {"flipped": [{"module": "flipped", "package": "flipped", "version": "0.1"}]}

    (site / "flipped.py").write_text(PLUGIN.replace("SIGN", "-1"))
    assert stages_run(lab) == ["run-study", "study"]
    assert metrics.read_text() != before

    write_image(lab.root / "birds/images/red_fox/new.png", 0, 77)
    refused = lab.shell("dvc", "repro", check=False)
    assert refused.returncode and "--accept" in refused.stderr

    spec.write_text(spec.read_text().replace('"name": "study"', '"name": "renamed"'))
    refused = lab.shell("awe-spec", "status", spec.name, "--stamp", "registry/status/study.txt", check=False)
    assert refused.returncode and "awe-spec init" in refused.stderr
    lab.shell("awe-spec", "init", spec.name)
    assert "run-study" not in (lab.root / "dvc.yaml").read_text()
    assert not metrics.exists() and not (lab.workspace.reports / "study").exists()
    assert len(lab.stored()) == 2


def test_init_keeps_what_the_user_added(lab):
    awe_spec.init(specs=[lab.spec(["lp"])])
    pipeline, template, yaml = lab.root / "dvc.yaml", lab.root / "registry/plot-template.json", YAML()
    document = yaml.load(pipeline)
    document["stages"]["run-study"]["deps"].append("bees/split.json")
    document["stages"]["run-study"]["desc"] = "Mine"
    yaml.dump(document, pipeline)
    template.write_text('{"mine": true}')
    awe_spec.init(specs=[lab.spec(["lp"], datasets=[BIRDS | {"name": "others"}])])
    stage = yaml.load(pipeline)["stages"]["run-study"]
    assert stage["deps"][2:] == ["registry/splits/others", "vit", "bees/split.json"]
    assert (stage["desc"], template.read_text()) == ("Mine", '{"mine": true}')
