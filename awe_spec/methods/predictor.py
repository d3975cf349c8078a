"""A fitted model. Scoring, `predict`, the estimator, serving and export all run this one object."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from awe_spec.core.errors import ModelError, TrainingError
from awe_spec.core.stages import Report, stage, unreported
from awe_spec.data.image_inputs import ImageInputs, identify_all
from awe_spec.data.images import ImageFile
from awe_spec.data.text import DEFAULT_PROMPTS, fill
from awe_spec.methods.base import Endpoint, Method, State, interpolate
from awe_spec.methods.given import ClassText, Images
from awe_spec.methods.registry import name_of
from awe_spec.models.backbone import Backbone
from awe_spec.models.familiarity import Familiarity
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import View

_IMAGES_AT_ONCE = 1024


@dataclass(frozen=True)
class Predictor:
    """A method's checkpoint, with its backbone, alpha and classes."""

    backbone: Backbone
    method: Method
    state: State = field(repr=False)
    """The checkpoint. For an endpoint, `delta.*` is what training added to the zero-shot weights."""
    alpha: float
    classes: list[str]
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    temperature: float = 1.0
    seed: int = 0
    """Of its fit. It picks the random views of the images that it classifies."""
    familiarity: Familiarity | None = field(default=None, repr=False)
    """What its photos look like. Only `fit` records that."""

    @property
    def weights(self) -> State:
        """The state at alpha. Tensors under `visual.` are to be added to the backbone's own."""
        return interpolate(self.state, self.alpha) if isinstance(self.method, Endpoint) else self.state

    @property
    def gives_probabilities(self) -> bool:
        """False if it only names a class, so that its scores are 1 and 0 and say nothing of confidence."""
        return self.method.gives_probabilities

    @property
    def takes_other_classes(self) -> bool:
        """Whether what it learned holds for classes that it was not fitted on."""
        return self.method.takes_other_classes()

    def for_classes(self, classes: Sequence[str], prompts: Sequence[str] = DEFAULT_PROMPTS) -> Self:
        """The same model, choosing among other classes by their names."""
        if self.backbone.lacks_text:
            raise ModelError(
                "This model was loaded without its text tower. For other classes, use load_checkpoint."
            )
        sentences, backbone = fill(prompts, classes), self.backbone
        vectors, scale, bias = backbone.class_vectors(sentences), backbone.logit_scale, backbone.logit_bias
        return self.for_text(ClassText(backbone, list(classes), sentences, vectors, scale, logit_bias=bias))

    def for_text(self, text: ClassText) -> Self:
        """As `for_classes`, with class vectors that have already been made."""
        if not self.takes_other_classes:
            raise ModelError(f"What {name_of(self.method)} learned is tied to its classes. Fit it again.")
        with torch.no_grad():
            state = self.method.state_for(self._state_on_device(), text)
        return replace(self, state=state, classes=text.classes)

    def probabilities(self, images: ImageInputs) -> Tensor:
        """Of shape (images, classes). It takes one or many paths, PIL images, uint8 arrays or bytes."""
        return self._probabilities_of(self.logits(identify_all(images)))

    def classify(self, images: ImageInputs) -> tuple[Tensor, Tensor]:
        """The probabilities, and whether each image is unlike all of the model's photos."""
        probabilities, unfamiliar = [torch.empty(0, len(self.classes))], [torch.empty(0, dtype=torch.bool)]
        for files in itertools.batched(identify_all(images), _IMAGES_AT_ONCE):
            source = _EmbedsOnce(self.backbone)
            probabilities.append(self._probabilities_of(self.logits(files, source)))
            unfamiliar.append(
                self.familiarity.unfamiliar(Images(files, source).features())
                if self.familiarity
                else torch.zeros(len(files), dtype=torch.bool)
            )
        return torch.cat(probabilities), torch.cat(unfamiliar)

    def _probabilities_of(self, logits: Tensor) -> Tensor:
        logits = logits / self.temperature
        return logits.softmax(-1) if self.gives_probabilities else logits

    def predict(self, images: ImageInputs) -> list[str]:
        """The likeliest class of each image."""
        return [self.classes[label] for label in self.probabilities(images).argmax(-1).tolist()]

    def logits(self, files: Sequence[ImageFile], source: FeatureSource | None = None) -> Tensor:
        """Of shape (images, classes), on the CPU, before the temperature is applied."""
        parts = [each[0].cpu() for each in self.logits_along(files, [self.alpha], source)]
        return torch.cat(parts) if parts else torch.empty(0, len(self.classes))

    def logits_along(
        self,
        files: Sequence[ImageFile],
        alphas: Sequence[float],
        source: FeatureSource | None = None,
        progress: Report = unreported,
    ) -> Iterator[Tensor]:
        """Of shape (alphas, images, classes), a bounded number of images at a time.

        `source` may have the images' features cached.
        """
        method, state = self.method, self._state_on_device()
        source = source or FeatureSource(self.backbone, None)
        for start in range(0, len(files), _IMAGES_AT_ONCE):
            some = files[start : start + _IMAGES_AT_ONCE]
            report = stage(progress, start / len(files), (start + len(some)) / len(files))
            part = Images(some, source, method.features_to_classify(), self.seed, report)
            with torch.no_grad():
                if isinstance(method, Endpoint):
                    logits = method.logits_along(state, part, alphas)
                else:
                    logits = method.logits(state, part)[None]
            if logits.shape[-1] != len(self.classes) or not logits.isfinite().all():
                raise TrainingError("The model's logits must be finite, with one column per class.")
            report(1)
            yield logits

    def _state_on_device(self) -> State:
        return {name: tensor.to(self.backbone.device) for name, tensor in self.state.items()}


class _EmbedsOnce(FeatureSource):
    """Keeps the last centre features, which the method and the test of familiarity both read."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone, None)
        self._last: tuple[list[ImageFile], Tensor] | None = None

    def features(
        self, files: Sequence[ImageFile], view: View | None = None, projected: bool = True
    ) -> Tensor:
        if view or not projected:
            return super().features(files, view, projected)
        if self._last is None or self._last[0] != list(files):
            self._last = list(files), super().features(files)
        return self._last[1]
