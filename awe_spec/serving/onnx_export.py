"""A classifier as one ONNX graph, from uint8 crops to probabilities."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.core.files import write_json
from awe_spec.methods.predictor import Predictor
from awe_spec.models.preprocess import Preprocess
from awe_spec.serving.destination import CARD, Layout
from awe_spec.serving.model_folder import card_of
from awe_spec.serving.plain_model import PlainModel

_VERSION, _GRAPH = 1, "model.onnx"
# Weights of over 2 GB do not fit in the graph's own file.
ONNX_FOLDER = Layout("an ONNX model", frozenset({CARD, _GRAPH}), frozenset({f"{_GRAPH}.data"}))


def write_onnx(classifier: Predictor, folder: Path) -> None:
    """The classifier must be on the CPU."""
    graph = _Graph(classifier).eval()
    names = ["pixels", *(f"pixels_{number}" for number in range(2, len(graph.crops) + 1))]
    examples = [torch.zeros(2, each["height"], each["width"], 3, dtype=torch.uint8) for each in graph.crops]
    images = torch.export.Dim("images")
    # Their warnings concern the exporter's own code.
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            (examples,),
            input_names=names,
            output_names=["probabilities"],
            dynamic_shapes=([{0: images} for _ in examples],),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(folder / _GRAPH)
    inputs = [{"name": name} | crop for name, crop in zip(names, graph.crops, strict=True)]
    write_json(folder / CARD, {"format": "onnx", "inputs": inputs} | card_of(classifier, _VERSION))


class _Graph(nn.Module):
    """Encoders that crop alike share an input, and each normalises it in its own way."""

    def __init__(self, classifier: Predictor) -> None:
        super().__init__()
        plain, parts = PlainModel.of(classifier), classifier.backbone.parts
        self.towers = nn.ModuleList(copy.deepcopy(part.image.tower) for part in parts)
        first = nn.ModuleDict({"visual": self.towers[0]})
        first.load_state_dict(plain.moved(first.state_dict()))
        self.head = nn.Linear(plain.weight.shape[1], len(plain.weight))
        self.head.load_state_dict({"weight": plain.weight, "bias": plain.bias})
        self._preprocess = [part.image.preprocess for part in parts]
        wanted = list(map(_crop_of, self._preprocess))
        self.crops = [crop for place, crop in enumerate(wanted) if crop not in wanted[:place]]
        self._inputs = list(map(self.crops.index, wanted))

    def forward(self, pixels: list[Tensor]) -> Tensor:
        units = []
        for tower, preprocess, place in zip(self.towers, self._preprocess, self._inputs, strict=True):
            features = tower(preprocess.normalise(pixels[place]).permute(0, 3, 1, 2))
            units.append(F.normalize(features[0] if isinstance(features, tuple) else features, dim=-1))
        return self.head(torch.cat(units, dim=-1) / len(units) ** 0.5).softmax(-1)


def _crop_of(preprocess: Preprocess) -> dict[str, Any]:
    return {
        "height": preprocess.height,
        "width": preprocess.width,
        "resize_mode": preprocess.resize_mode,
        "interpolation": preprocess.resample.name.lower(),
        "crop_fraction": preprocess.crop_fraction,
        "fill_color": preprocess.fill,
    }
