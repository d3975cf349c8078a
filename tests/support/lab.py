"""A workspace with a tiny model and a tiny dataset, and short ways to run things in it."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import torch
from PIL import Image

import awe_spec
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.methods import Images, Labelled
from awe_spec.methods.predictor import Predictor
from awe_spec.models.device import choose_device
from awe_spec.planning.planner import make_plan
from awe_spec.runtime.store import Store

BIRDS = {"name": "birds", "images": "birds/images", "split": "birds/split.json"}
LP, FT = {"steps": 30}, {"steps": 4, "batch_size": 6, "lr": 1e-3}


class Unwatched:
    def progress(self, fraction):
        pass

    def snapshot_due(self):
        return False

    def load_snapshot(self):
        return None


class Lab:
    commands = (Path(sys.executable).parent,)
    """The folders in which `shell` looks for a command first."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.workspace = awe_spec.Workspace(root, root / "data")

    def spec(self, methods, name="study", datasets=(BIRDS,), backbone="local-dir:vit", **protocol) -> Path:
        protocol = {"shots": [2], "seeds": [1], "precision": "fp32"} | protocol
        document = {
            "name": name,
            "backbones": [backbone],
            "datasets": list(datasets),
            "protocol": protocol,
            "methods": methods,
        }
        path = self.root / f"{name}.yaml"
        path.write_text(json.dumps(document, indent=1))
        return path

    def run(self, spec, may_fail=False, **options):
        outcome = awe_spec.run(
            spec, self.workspace, **{"track": False, "progress": False, "device": "cpu"} | options
        )
        assert may_fail or not outcome.failures
        return outcome

    def results(self, methods, **spec):
        return {
            (each.method, each.shots, each.seed): each
            for each in self.run(self.spec(methods, **spec)).results
        }

    def to_run(self, spec) -> Counter:
        return Counter(awe_spec.plan(spec, self.workspace, device="cpu").to_run)

    def inputs(self, spec, device="cpu"):
        return open_inputs(awe_spec.load_spec(spec), self.workspace, choose_device(device), fetch=True)

    def plan(self, spec, device="cpu"):
        return make_plan(self.inputs(spec, device))

    def given(self, method, device="cpu", **spec):
        """The method as the spec configures it, what it would be handed, and the test images."""
        cell = self.plan(self.spec([method], **spec), device).cells[0]
        fit, test = cell.evaluation.fit, cell.eval_set.test
        text = fit.text.run(None)
        context = SimpleNamespace(
            values=lambda _: text.values, tensors=lambda _: text.tensors, monitor=lambda _: Unwatched()
        )
        images = Images(test.files, fit.source)
        return (
            fit.method,
            fit.given(context),
            Labelled(images, torch.tensor(test.labels, device=images.backbone.device)),
        )

    def checkpoint(self, result):
        return awe_spec.load_checkpoint(result.run_id, self.workspace, device="cpu")

    def state(self, result):
        return Store(self.workspace).tensors(result.checkpoint)

    def test_images(self) -> tuple[list[Path], list[str]]:
        rows = json.loads((self.root / "birds/split.json").read_text())["test"]
        return [self.root / "birds/images" / row[0] for row in rows], [row[2] for row in rows]

    def shot_path(self, seed: int, rank: int) -> Path:
        rows = json.loads((self.root / f"registry/splits/birds/seed-{seed}.json").read_text())["shots"]
        return self.root / "birds/images" / next(row[2] for row in rows if row[0] == rank)

    def stored(self, name="study") -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.workspace.results.glob(f"{name}.*")}

    def shell(self, *command: str, check=True, **environment) -> subprocess.CompletedProcess:
        path = os.pathsep.join([*map(str, self.commands), os.environ["PATH"]])
        done = subprocess.run(
            command,
            cwd=self.root,
            env=os.environ | {"PATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def mlflow(self, name="study"):
        from mlflow import MlflowClient
        from mlflow.entities import ViewType

        client = MlflowClient(f"sqlite:///{self.workspace.mlflow_database}")
        return client, client.search_runs(
            [client.get_experiment_by_name(name).experiment_id], run_view_type=ViewType.ALL
        )


def stock_model(folder: Path):
    """open_clip's own model and transform, as the independent reference."""
    import open_clip

    model, _, transform = open_clip.create_model_and_transforms(
        f"local-dir:{folder}", require_pretrained=True
    )
    return model.eval(), lambda paths: torch.stack([transform(Image.open(path)) for path in paths])


def logits_of(method, state, images, classes=3, alphas=(1.0,)):
    """Of shape (alphas, images, classes), as a predictor gives them."""
    predictor = Predictor(images.backbone, method, state, 1.0, list(map(str, range(classes))))
    return torch.cat(list(predictor.logits_along(images._files, alphas, images._source)), dim=1)


def undeclared(labelled):
    """The same images, of which a reference may take any features."""
    return Labelled(Images(labelled.images._files, labelled.images._source), labelled.labels)
