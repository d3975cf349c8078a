"""Reproducible adaptation of CLIP from few or no labels.

import awe_spec
outcome = awe_spec.run(awe_spec.load_spec("specs/quickstart.yaml"))
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Set before these libraries are imported. Each reports usage by default.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
# Behind a slow mirror this may be set to years. Connecting overflows past 24 days, so wait for 11.
if len(os.environ.get("HF_HUB_ETAG_TIMEOUT", "")) > 6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "999999"

if TYPE_CHECKING:
    from awe_spec.api.catalogue import check_dataset as check_dataset
    from awe_spec.api.catalogue import get_datasets as get_datasets
    from awe_spec.api.catalogue import list_datasets as list_datasets
    from awe_spec.api.diagnosing import doctor as doctor
    from awe_spec.api.estimator import ClipClassifier as ClipClassifier
    from awe_spec.api.exporting import export as export
    from awe_spec.api.fitting import fit as fit
    from awe_spec.api.housekeeping import clean as clean
    from awe_spec.api.housekeeping import rebuild_mlflow as rebuild_mlflow
    from awe_spec.api.initialising import init as init
    from awe_spec.api.planning import plan as plan
    from awe_spec.api.predicting import predict as predict
    from awe_spec.api.reporting import compare as compare
    from awe_spec.api.reporting import report as report
    from awe_spec.api.reporting import results_frame as results_frame
    from awe_spec.api.running import run as run
    from awe_spec.api.splitting import splits as splits
    from awe_spec.api.status import status as status
    from awe_spec.api.stored_predictions import predictions as predictions
    from awe_spec.api.tracing import lineage as lineage
    from awe_spec.api.tracing import load_checkpoint as load_checkpoint
    from awe_spec.api.verifying import verify as verify
    from awe_spec.core.errors import AweSpecError as AweSpecError
    from awe_spec.core.workspace import Workspace as Workspace
    from awe_spec.methods.registry import load_plugin as load_plugin
    from awe_spec.photos.choosing import FitOptions as FitOptions
    from awe_spec.reports.tables import TableOptions as TableOptions
    from awe_spec.serving.model_folder import load_model as load_model
    from awe_spec.spec.fields import Spec as Spec
    from awe_spec.spec.load import load_spec as load_spec
    from awe_spec.spec.schema import spec_schema as spec_schema
    from awe_spec.spec.selection import Selection as Selection
    from awe_spec.testing.method_checks import check_method as check_method

# Imported on first use, so that `awe-spec --help` does not wait for torch.
_HOMES = {
    "AweSpecError": "core.errors",
    "ClipClassifier": "api.estimator",
    "FitOptions": "photos.choosing",
    "Selection": "spec.selection",
    "Spec": "spec.fields",
    "TableOptions": "reports.tables",
    "Workspace": "core.workspace",
    "check_dataset": "api.catalogue",
    "check_method": "testing.method_checks",
    "clean": "api.housekeeping",
    "compare": "api.reporting",
    "doctor": "api.diagnosing",
    "export": "api.exporting",
    "fit": "api.fitting",
    "get_datasets": "api.catalogue",
    "init": "api.initialising",
    "lineage": "api.tracing",
    "list_datasets": "api.catalogue",
    "load_checkpoint": "api.tracing",
    "load_model": "serving.model_folder",
    "load_plugin": "methods.registry",
    "load_spec": "spec.load",
    "plan": "api.planning",
    "predict": "api.predicting",
    "predictions": "api.stored_predictions",
    "rebuild_mlflow": "api.housekeeping",
    "report": "api.reporting",
    "results_frame": "api.reporting",
    "run": "api.running",
    "spec_schema": "spec.schema",
    "splits": "api.splitting",
    "status": "api.status",
    "verify": "api.verifying",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'awe_spec' has no attribute '{name}'")
    return getattr(importlib.import_module(f"awe_spec.{_HOMES[name]}"), name)
