"""The checks that every method must pass, whether it is ours or a plug-in's."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from awe_spec.core.errors import LeakError
from awe_spec.core.tensor_files import load_tensors, save_tensors
from awe_spec.data.dataset import ImageSet
from awe_spec.data.image_inputs import identify
from awe_spec.data.images import ImageFile
from awe_spec.data.text import DEFAULT_PROMPTS, fill
from awe_spec.methods import Endpoint, Features, Method
from awe_spec.methods.given import Use
from awe_spec.methods.predictor import Predictor
from awe_spec.models.backbone import Backbone
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import View
from awe_spec.models.weights import from_folder
from awe_spec.tasks.embed_text import EmbedText
from awe_spec.tasks.evaluate import Evaluate
from awe_spec.tasks.fit import Fit
from awe_spec.tasks.scored import Target
from awe_spec.testing.in_memory import InMemory
from awe_spec.testing.stand_ins import CLASSES, write_image, write_model

_SHOTS, _SEED = 4, 1

type _Crop = tuple[str, View | None, bool]
"""An image's hash, a view or None for its centre, and whether the features are projected."""


def check_method(method: Method, starts_from: Method | None = None) -> None:
    """Fit a method on a tiny random model, and raise AssertionError if it breaks a promise of the interface.

    It must be deterministic, read only what it declares, keep all that it needs in its checkpoint,
    and classify an image alike in any batch. Pass it settings that make it quick, and `starts_from` if it
    adapts another method's model.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source = _WatchedSource(
            Backbone(from_folder(write_model(folder / "model")), torch.device("cpu"), "fp32")
        )
        uses: list[Use] = ["shots", "val", "support", "unlabelled"]
        sets = {use: _generated(folder / use, 100 * number) for number, use in enumerate(uses)}
        text = EmbedText("check", source, list(CLASSES), fill(DEFAULT_PROMPTS, CLASSES), [])
        start = (
            Fit("source", source, starts_from, text, {"shots": sets["val"]}, _SEED) if starts_from else None
        )
        method, data = method.starting_from(starts_from), {use: sets[use] for use in method.declared()}
        fit = Fit("check", source, method, text, data, _SEED, start=start)
        test, context = sets["unlabelled"], InMemory()
        _check_declared_inputs(Evaluate("check", source, fit, Target("test set", test), 1.0), source, context)
        _check_determinism(fit, context)
        predictor = fit.predictor(context)
        logits = predictor.logits(test.files)
        _check_round_trip(predictor, test, logits, folder / "checkpoint.safetensors")
        one_by_one = torch.cat([predictor.logits([file]) for file in reversed(test.files)]).flip(0)
        _require_close(one_by_one, logits, "An image's logits depend on the other images in its batch.")
        if isinstance(method, Endpoint):
            features = torch.nn.functional.normalize(source.features(test.files), dim=-1)
            _require_close(
                replace(predictor, alpha=0.0).logits(test.files),
                features @ text.class_text(context).zero_shot_head.T,
                "At alpha 0 an endpoint must be zero-shot. Put what training added under `delta.`.",
            )


def _check_declared_inputs(evaluation: Evaluate, source: _WatchedSource, context: InMemory) -> None:
    try:
        context.values(evaluation)
    except LeakError as cause:
        raise AssertionError(str(cause)) from cause
    declared = {
        crop
        for task in filter(None, [evaluation.fit.start, evaluation.fit, evaluation])
        for images, features, seed in task.feature_requests()
        for crop in _crops(images, features, seed)
    }
    if undeclared := source.read - declared:
        raise AssertionError(
            f"It read {len(undeclared)} crops' features that it did not declare, so `plan` would not count "
            "them. Override `features_to_fit` or `features_to_classify`."
        )


def _check_determinism(fit: Fit, context: InMemory) -> None:
    other_seed = replace(fit, seed=_SEED + 1)
    other_seed.run(context)  # so that whatever the method keeps between fits has changed
    again = [fit.run(context)]
    if type(fit.method).fit_together is not Method.fit_together:
        again += Fit.run_batch([fit, other_seed], context)[:1]
    for output in again:
        message = (
            "Two fits with one seed differ. Draw only from torch's, numpy's or `random`'s own generator."
        )
        torch.testing.assert_close(output.tensors, context.tensors(fit), atol=0, rtol=0, msg=message)


def _check_round_trip(predictor: Predictor, test: ImageSet, logits: Tensor, path: Path) -> None:
    save_tensors(path, predictor.state)
    method = type(predictor.method).model_validate(predictor.method.model_dump(mode="json"))
    message = "It classifies otherwise from its checkpoint. Put all that `logits` needs in the state."
    try:
        reloaded = replace(predictor, method=method, state=load_tensors(path)).logits(test.files)
    except Exception as cause:
        raise AssertionError(message) from cause
    _require_close(reloaded, logits, message)


def _require_close(found: Tensor, expected: Tensor, message: str) -> None:
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4, msg=message)


def _generated(folder: Path, first_seed: int) -> ImageSet:
    labels = [label for _ in range(_SHOTS) for label in range(len(CLASSES))]
    for number, label in enumerate(labels):
        write_image(folder / f"{number}.png", label, first_seed + number)
    return ImageSet([identify(folder / f"{number}.png") for number in range(len(labels))], labels)


def _crops(images: ImageSet, features: Features, seed: int) -> list[_Crop]:
    views: list[View | None] = [None] if features.centre else []
    views += features.random_views(seed)
    return [(file.sha256, view, features.projected) for file in images.files for view in views]


class _WatchedSource(FeatureSource):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone, None)
        self.read: set[_Crop] = set()

    def features(
        self, files: Sequence[ImageFile], view: View | None = None, projected: bool = True
    ) -> Tensor:
        self.read.update((file.sha256, view, projected) for file in files)
        return super().features(files, view, projected)
