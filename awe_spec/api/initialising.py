"""`awe-spec init`."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import AweSpecError
from awe_spec.core.files import write_json, write_text
from awe_spec.core.shipped import shipped
from awe_spec.core.workspace import Workspace
from awe_spec.spec.load import load_spec
from awe_spec.tracking.dvc_pipeline import PLOT_TEMPLATE, write_pipeline

_IGNORED = (
    "/.awe-spec/",
    "/mlflow.db*",
    "/mlartifacts/",
    "/data/",
    "/registry/bundles/*/*.*",
    "/registry/reports/",
    "/dvc_plots/",
    ".*.partial",
    "review.html",  # `fit` puts copies of the user's photos in it
)


def init(
    workspace: Workspace | None = None, *, specs: Sequence[str | Path] = (), pipeline: str | Path = "dvc.yaml"
) -> list[str]:
    """Set up git, DVC and a pipeline for the specs, and return its stages. Safe to repeat.

    Without `specs`, those under specs/ are used; a folder with none gets the quick start. A name
    such as `table4` copies that shipped spec in.
    """
    workspace = workspace or Workspace()
    root = workspace.root
    wanted = (
        specs
        or sorted(path for path in root.glob("specs/*") if path.suffix in (".yaml", ".yml"))
        or ["quickstart"]
    )
    loaded = [load_spec(_in_workspace(each, root)) for each in wanted]
    # DVC refuses an output that two pipelines declare.
    elsewhere = "".join(
        path.read_text(encoding="utf-8")
        for path in {*root.glob("dvc.yaml"), *root.glob("*/dvc.yaml")} - {root / pipeline}
    )
    loaded = [spec for spec in loaded if f"registry/results/{spec.name}.csv:" not in elsewhere]
    if len({spec.name for spec in loaded}) < len(loaded):
        raise AweSpecError(
            "Two of these specs have one `name`, so they would share a results file. Rename one."
        )
    _ignore(root / ".gitignore")
    if not (root / ".dvc").is_dir():
        enclosing = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        if enclosing is None:
            _call(root, "git", "init", "--quiet")
        _call(
            root,
            sys.executable,
            "-m",
            "dvc",
            "init",
            "--quiet",
            *([] if enclosing in (None, root) else ["--subdir"]),
        )
    for option in ("core.analytics", "core.check_update"):
        _call(root, sys.executable, "-m", "dvc", "config", option, "false")
    if not (template := root / "registry" / "plot-template.json").exists():
        write_json(template, PLOT_TEMPLATE)
    return write_pipeline(loaded, workspace, root / pipeline)


def _in_workspace(spec: str | Path, root: Path) -> Path:
    source, copy = shipped("specs") / f"{spec}.yaml", root / "specs" / f"{spec}.yaml"
    if Path(spec).suffix or not source.is_file():
        return root / spec
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    return copy


def _ignore(file: Path) -> None:
    lines = file.read_text(encoding="utf-8").splitlines() if file.is_file() else []
    write_text(
        file, "".join(f"{line}\n" for line in (*lines, *(each for each in _IGNORED if each not in lines)))
    )


def _call(root: Path, *command: str) -> None:
    if shutil.which(command[0]) is None:
        raise AweSpecError(f"{command[0]} is not installed. Install it and try again.")
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if done.returncode:
        raise AweSpecError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
