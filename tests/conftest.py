import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from awe_spec.cli.main import main
from tests.support import stand_ins
from tests.support.data_root import write_data_root
from tests.support.lab import Lab
from tests.support.servers import warm_commands

if os.environ.get("PYTEST_XDIST_WORKER"):  # each worker, and what it starts, keeps to one core
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
DATA_ROOT = os.environ.get("AWE_SPEC_DATA")
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(autouse=True)
def no_default_data_root(monkeypatch):
    monkeypatch.delenv("AWE_SPEC_DATA", raising=False)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("real_data") and not DATA_ROOT:
        pytest.skip("needs AWE_SPEC_DATA")


@pytest.fixture(scope="session")
def data_root(pytestconfig) -> Path:
    return (pytestconfig.invocation_params.dir / DATA_ROOT).resolve()


@pytest.fixture(scope="session")
def template(tmp_path_factory) -> Path:
    root = tmp_path_factory.mktemp("template")
    stand_ins.write_model(root / "vit", quick_gelu=True)
    stand_ins.write_model(root / "resnet", stand_ins.RESNET)
    stand_ins.write_dataset(root / "birds")
    stand_ins.write_dataset(root / "bees", seed=1)
    return root


@pytest.fixture
def new_lab(template, tmp_path):
    return lambda name: Lab(shutil.copytree(template, tmp_path / name))


@pytest.fixture
def lab(new_lab, monkeypatch) -> Lab:
    made = new_lab("lab")
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory) -> Path:
    from awe_spec.tracking.mlflow_store import open_client

    workspace = Lab(tmp_path_factory.mktemp("mlflow")).workspace
    open_client(workspace)
    return workspace.mlflow_database


@pytest.fixture
def tracked_lab(lab, empty_database) -> Lab:
    """Starts with an empty MLflow database, since making one takes seconds."""
    shutil.copy(empty_database, lab.root)
    return lab


@pytest.fixture(scope="session")
def warm_folder(tmp_path_factory):
    with warm_commands(folder := tmp_path_factory.mktemp("warm")):
        yield folder


@pytest.fixture
def warm_cli(warm_folder, monkeypatch):
    """In `Lab.shell`, and in what that starts, `awe-spec` does not wait for torch to be imported."""
    monkeypatch.setattr(Lab, "commands", (warm_folder, *Lab.commands))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns its exit status and all that it printed."""

    monkeypatch.setattr(logging.getLogger("awe_spec"), "handlers", [])  # so that they are put back

    def call(*arguments) -> tuple[int, str]:
        monkeypatch.setattr(sys, "argv", ["awe-spec", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed, code = "".join(capsys.readouterr()), ended.value.code
        return (1, printed + code) if isinstance(code, str) else (code or 0, printed)

    return call


@pytest.fixture(scope="session")
def stand_in_root(tmp_path_factory) -> Path:
    """Shared between tests, which must not change it."""
    return write_data_root(tmp_path_factory.mktemp("data"))
