"""Writing a dvc.yaml: a stage per dataset for its manifests, and three per spec to check, run and report."""

import os
import shlex
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from awe_spec.core.errors import AweSpecError
from awe_spec.core.files import replacing
from awe_spec.core.settings import as_list
from awe_spec.core.workspace import Workspace
from awe_spec.models.backbone_names import local_paths
from awe_spec.spec.fields import Spec

# In git, and left in place while a stage runs: DVC would otherwise delete it first.
_KEPT_IN_GIT = {"cache": False, "persist": True}


def write_pipeline(specs: Sequence[Spec], workspace: Workspace, file: Path) -> list[str]:
    """Add or update these specs' stages, keep any others, and return the stages' names."""
    stages = _stages(specs, workspace)
    folder = Path(os.path.relpath(workspace.root, file.parent)).as_posix()
    yaml = YAML()
    yaml.width = 200
    yaml.representer.ignore_aliases = lambda data: True
    try:
        document = (yaml.load(file) if file.is_file() else None) or {}
    except YAMLError:
        raise AweSpecError(f"{file}: not valid YAML. Fix or remove it.") from None
    present = document["stages"] = document.get("stages") or {}
    gone = _drop_former_specs(present, specs, workspace)
    _drop_old_splits(present, gone | {_relative(spec.file, workspace) for spec in specs}, keep=set(stages))
    for name, stage in stages.items():
        earlier = present.get(name, stage)
        if not str(as_list(earlier.get("cmd"))[0]).startswith("awe-spec "):
            raise AweSpecError(f"{file}: already has a stage '{name}' of your own. Rename it, or the spec.")
        if name.startswith("splits-"):  # a dataset's stage also serves the specs added before
            others = [
                command
                for command in as_list(earlier["cmd"])
                if (workspace.root / shlex.split(command)[2]).is_file()
            ]
            stage["cmd"] = sorted({*others, *stage["cmd"]})
            stage["deps"] = sorted({*(shlex.split(command)[2] for command in others), *stage["deps"]})
        stage = stage if folder == "." else {"wdir": folder} | stage
        present[name] = _with_users_additions(stage, earlier, present, workspace)
    # As whole folders, so that specs that have not run are simply absent.
    views = {
        "metrics": "registry/metrics",
        "plots": {"registry/plots": {"template": "registry/plot-template.json"}},
    }
    for kind, view in views.items() if folder == "." else ():
        if view not in document.setdefault(kind, []):
            document[kind].append(view)
    with replacing(file) as scratch:
        yaml.dump(document, scratch)
    return list(stages)


def _with_users_additions(
    stage: dict[str, Any], earlier: dict[str, Any], present: dict[str, Any], workspace: Workspace
) -> dict[str, Any]:
    """The new stage, with the dependencies, outputs and other keys that a user gave the earlier one."""
    made = {_path_of(out) for each in present.values() for out in each.get("outs", ())}

    def still_wanted(path: str) -> bool:
        ours = path.startswith("registry/splits/")
        return not ours and (
            "${" in path or "://" in path or path in made or (workspace.root / path).exists()
        )

    kept = dict(earlier) | stage
    deps = [path for path in earlier.get("deps", ()) if path not in stage["deps"] and still_wanted(path)]
    outs = [out for out in earlier.get("outs", ()) if _path_of(out) not in map(_path_of, stage["outs"])]
    return kept | {"deps": [*stage["deps"], *deps], "outs": [*stage["outs"], *outs]}


def _path_of(out: str | dict[str, Any]) -> str:
    return out if isinstance(out, str) else next(iter(out))


def _drop_former_specs(present: dict[str, Any], specs: Sequence[Spec], workspace: Workspace) -> set[str]:
    """Remove the stages of specs that were deleted or renamed, and return their files.

    Their reports and metrics go too, or DVC would go on showing them. Their results stay.
    """
    names, gone = {_relative(spec.file, workspace): _stage_name(spec.name) for spec in specs}, set()
    for name, stage in list(present.items()):
        command = str(as_list(stage.get("cmd"))[0])
        if name.startswith("run-") and command.startswith("awe-spec run ") and command.endswith(" --bundle"):
            file, former = shlex.split(command)[2], name.removeprefix("run-")
            if (workspace.root / file).is_file() and names.get(file, former) == former:
                continue
            gone.add(file)
            for each in (f"status-{former}", name, former):
                if str(as_list(present.get(each, {}).get("cmd"))[0]).startswith("awe-spec "):
                    del present[each]
            _remove_views(Path(_path_of(stage["outs"][0])).stem, workspace)
    return gone


def _remove_views(name: str, workspace: Workspace) -> None:
    report, *files = (workspace.root / path for path in (*_views_of(name), _stamp_of(name)))
    shutil.rmtree(report, ignore_errors=True)
    for file in files:
        file.unlink(missing_ok=True)


def _views_of(name: str) -> list[str]:
    return [f"registry/reports/{name}", f"registry/metrics/{name}.json", f"registry/plots/{name}.json"]


def _stamp_of(name: str) -> str:
    return f"registry/status/{name}.txt"


def _drop_old_splits(present: dict[str, Any], files: set[str], keep: set[str]) -> None:
    """These spec files may no longer have a dataset that they had."""
    ours = tuple(shlex.join(["awe-spec", "splits", file, "--dataset"]) for file in files)
    for name, stage in [each for each in present.items() if each[0] not in keep]:
        commands = as_list(stage.get("cmd"))
        if (others := [each for each in commands if not str(each).startswith(ours)]) == commands:
            continue
        stage.update(cmd=others, deps=[each for each in stage["deps"] if each not in files])
        if not others:
            del present[name]


def _relative(path: Path | None, workspace: Workspace) -> str:
    assert path is not None
    return _literal(Path(os.path.relpath(path, workspace.root)).as_posix())


def _stages(specs: Sequence[Spec], workspace: Workspace) -> dict[str, dict[str, Any]]:
    relative = partial(_relative, workspace=workspace)
    splitting: dict[str, dict[str, Any]] = {}
    running: dict[str, dict[str, Any]] = {}
    for spec in specs:
        file, manifests = relative(spec.file), []
        plugin_files = list(map(relative, spec.plugin_files))
        plugins = [word for each in plugin_files for word in ("--plugin", each)]
        for dataset in spec.all_sets:
            manifests.append(f"registry/splits/{dataset.name}")
            empty = {"cmd": [], "deps": [], "outs": [{manifests[-1]: _KEPT_IN_GIT}]}
            stage = splitting.setdefault(_stage_name(f"splits-{dataset.name}"), empty)
            stage["cmd"].append(shlex.join(["awe-spec", "splits", file, "--dataset", dataset.name, *plugins]))
            split = [relative(spec.locate(dataset.split))] if dataset.split else []
            stage["deps"] = list(dict.fromkeys([*stage["deps"], file, *split]))
        extras = (
            path for dataset in spec.datasets for path in (dataset.descriptions, dataset.support_folder)
        )
        names = (each.class_names for each in spec.named_sets)
        own_files = filter(
            None, [*(path for name in spec.backbones for path in local_paths(name)), *extras, *names]
        )
        results = [f"registry/results/{spec.name}{suffix}" for suffix in (".csv", ".lock.json")]
        for name in map(_stage_name, (f"status-{spec.name}", f"run-{spec.name}", spec.name)):
            if name in running or name in splitting:
                raise AweSpecError(
                    f"{file}: its DVC stage '{name}' is another's too. Give the spec another `name`."
                )
        # DVC cannot see installed code, and would hash every image. This stage asks for it, in seconds.
        running[_stage_name(f"status-{spec.name}")] = {
            "cmd": shlex.join(["awe-spec", "status", file, *plugins, "--stamp", _stamp_of(spec.name)]),
            "always_changed": True,
            "deps": [file],
            "outs": [{_stamp_of(spec.name): _KEPT_IN_GIT}],
        }
        running[_stage_name(f"run-{spec.name}")] = {
            # The bundle is added, not declared: `dvc pull` fails on a declared output of any stage
            # that has not run yet.
            "cmd": [
                shlex.join(["awe-spec", "run", file, *plugins, "--bundle"]),
                shlex.join(["dvc", "add", f"registry/bundles/{spec.name}"]),
            ],
            "deps": list(
                dict.fromkeys(
                    [
                        file,
                        _stamp_of(spec.name),
                        *manifests,
                        *plugin_files,
                        *(relative(spec.locate(path)) for path in own_files),
                    ]
                )
            ),
            "outs": [{path: _KEPT_IN_GIT} for path in results],
        }
        running[_stage_name(spec.name)] = {
            "cmd": shlex.join(["awe-spec", "report", results[0]]),
            "deps": results,
            "outs": [{path: {"cache": False}} for path in _views_of(spec.name)],
        }
    return splitting | running


def _stage_name(name: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in name)


def _literal(text: str) -> str:
    return text.replace("${", "\\${")  # DVC would expand it


PLOT_TEMPLATE = {
    "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
    "data": {"values": "<DVC_METRIC_DATA>"},
    "title": "<DVC_METRIC_TITLE>",
    "facet": {"field": "panel", "type": "nominal", "title": None},
    "columns": 3,
    "resolve": {"scale": {"y": "independent"}},
    "spec": {
        "mark": {"type": "line", "point": True, "tooltip": True},
        "encoding": {
            "x": {"field": "shots", "type": "ordinal"},
            "y": {"field": "accuracy", "type": "quantitative", "scale": {"zero": False}},
            "color": {"field": "method", "type": "nominal"},
            "strokeDash": {"field": "rev", "type": "nominal"},
        },
        "width": 260,
        "height": 220,
    },
}
