"""The datasets of the accuracy benchmark, cut to a size that two cores can embed many times over."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from awe_spec import Spec, Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.layouts import list_catalogued
from awe_spec.data.dataset import ImageSet, Listing
from awe_spec.data.split_file import read_split_file, split_document
from awe_spec.data.splits import Splits
from awe_spec.data.text import DEFAULT_PROMPTS
from awe_spec.inputs.backbones import open_backbone
from awe_spec.inputs.pinned_datasets import open_datasets
from awe_spec.planning.class_texts import text_task
from awe_spec.planning.method_tasks import MethodTasks, ModelTasks
from awe_spec.spec.method_entry import parse_method
from awe_spec.tasks.scored import Target
from awe_spec.testing.in_memory import InMemory

MAX_CLASSES, MAX_VALIDATION_IMAGES = 20, 300


class Suite:
    """EuroSAT, the digits, and each folder of the data root that has `images/` and `split.json`."""

    def __init__(self, workspace: Workspace, device: torch.device, test_images: int = 500) -> None:
        listings = {name: list_catalogued(catalogue()[name], workspace) for name in ("eurosat", "digits")}
        self._prompts = {name: catalogue()[name].templates for name in listings}
        for split in sorted(workspace.data.glob("*/split.json")):
            listings[split.parent.name] = read_split_file(split, split.parent / "images")
        caps = {"max_eval_images": test_images, "max_val_images": MAX_VALIDATION_IMAGES}
        spec = Spec.model_validate(
            {
                "name": "accuracy",
                "backbones": "ViT-B-32/openai",
                "datasets": [_cut(name, listing, workspace.root) for name, listing in listings.items()],
                "protocol": {"shots": 16, "seeds": [1, 2, 3], **caps},
                "methods": "lp",
            }
        )
        self.datasets = list(open_datasets(spec.datasets, spec, workspace, commit=True).values())
        self.source = cache(
            partial(
                open_backbone, base=Path(), workspace=workspace, device=device, precision="auto", fetch=True
            )
        )
        self._text, self._models = cache(self._text_task), cache(self._method_tasks)
        self.context = InMemory(lambda task: task.key)

    def prompts(self, dataset: Splits) -> Sequence[str]:
        return self._prompts.get(dataset.name, DEFAULT_PROMPTS)

    def _text_task(self, backbone: str, dataset: Splits) -> Any:
        return text_task(self.source(backbone), dataset, self.prompts(dataset))

    def _method_tasks(self, backbone: str, method: str) -> MethodTasks:
        entry = parse_method(json.loads(method))
        return MethodTasks(backbone, self.source(backbone), entry, partial(self._text, backbone), [16], [])

    def tasks(self, backbone: str, method: str | dict[str, Any]) -> MethodTasks:
        return self._models(backbone, json.dumps(method))

    def accuracy(
        self,
        tasks: MethodTasks,
        dataset: Splits,
        k: int,
        seed: int,
        target: Target,
        pool: ImageSet | None = None,
    ) -> float:
        """A method that takes unlabelled images gets `pool`, or else the images that it is scored on."""
        model: ModelTasks = tasks.model(dataset, k, seed)
        if "unlabelled" in model.fit.data:
            data = model.fit.data | {"unlabelled": pool or (dataset.test if target.pools else target.images)}
            model = replace(model, fit=replace(model.fit, data=data))
        return self.context.values(tasks.evaluation(model, target))["accuracy"]


def _cut(name: str, listing: Listing, folder: Path) -> dict[str, Any]:
    """Classes are taken at even steps, whatever they are."""
    count = min(MAX_CLASSES, len(listing.classes))
    labels = {index * len(listing.classes) // count: index for index in range(count)}
    parts = {
        part: [[path, labels[label], words] for path, label, words in rows if label in labels]
        for part, rows in split_document(listing).items()
    }
    (split := folder / f"{name}.json").write_text(json.dumps(parts))
    return {"name": name, "images": str(listing.folder), "split": str(split), "allow_duplicates": True}
