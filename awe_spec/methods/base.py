"""What a method is: its settings, how it is fitted, and how the result classifies."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.settings import Settings
from awe_spec.methods.given import NO_FEATURES, ClassText, Features, Given, Images, Use
from awe_spec.models.cost import Cost

State = dict[str, Tensor]
DELTA = "delta."


@dataclass(frozen=True)
class Fitted:
    """What `fit` returns."""

    state: State
    """Everything `logits` needs. It is stored as the checkpoint."""
    metrics: dict[str, float] = field(default_factory=dict)
    losses: Sequence[float] = ()
    """The training loss at each step."""


class Size(NamedTuple):
    """How large a fit is, known before any image is read."""

    classes: int
    images: int
    """The shots of all classes together, or else the unlabelled images."""
    cost: Cost
    k: int = 0
    """The shots of the largest class."""


class Work(NamedTuple):
    """What a fit will take. It only feeds estimates of time and disk."""

    gflop: float = 0.0
    """Apart from embedding with the frozen tower."""
    state_bytes: int = 0
    gflop_per_image: float = 0.0
    """Extra work to classify one image, apart from embedding."""


class Method(Settings):
    """Subclass this, add settings as fields, and decorate the class with `register`."""

    uses: ClassVar[frozenset[Use]] = frozenset({"shots"})
    version: ClassVar[int] = 1
    """Raise it when a change to the code changes results, so that they are recomputed."""
    changes_tower: ClassVar[bool] = False
    """Whether classifying needs pixels, not cached features."""
    random: ClassVar[bool] = False
    """Whether the seed matters even without shots."""
    text: ClassVar[str] = "prompts"
    """The default source of class vectors."""
    prompts_by_default: ClassVar[tuple[str, ...]] = ()
    """Its authors' templates, which replace the catalogue's unless the spec sets `prompts`."""
    reads_class_vectors: ClassVar[bool] = True
    """False for a method that builds its own prompts, on which `prompts` would have no effect."""
    gives_probabilities: ClassVar[bool] = True
    """False if `logits` only marks the chosen class, so that its softmax would mean nothing."""
    classifies_new_images: ClassVar[bool] = True
    """False if it only labels the images that it was fitted on."""
    reads_streams: ClassVar[bool] = False
    """Whether it takes a stream whole and in order, never looking ahead. Others get each batch alone."""
    takes_joined_encoders: ClassVar[bool] = False
    """Whether it works on several encoders' features side by side, where text matches only the first."""
    tuned_on: ClassVar[frozenset[str]] = frozenset()
    """The catalogue datasets on which its defaults were chosen. Reports mark its results there."""

    @abstractmethod
    def fit(self, given: Given) -> Fitted: ...

    def logits(self, state: State, images: Images) -> Tensor:
        """By default a linear head, `weight` and optionally `bias`, on unit features."""
        return F.linear(images.features(), state["weight"], state.get("bias"))

    def declared(self) -> frozenset[Use]:
        """Override this where a setting changes what the method uses."""
        return self.uses

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        """Override this to declare random views. A set that is left out is counted as `usual_features`."""
        return {}

    def features_to_classify(self) -> Features | None:
        """The same for the images that `logits` is given."""
        return None

    def usual_features(self) -> Features:
        return NO_FEATURES if self.needs_pixels() else Features()

    def needs_pixels(self) -> bool:
        """Override this where `changes_tower` depends on a setting."""
        return self.changes_tower

    def starting_from(self, source: Method | None) -> Self:
        """The method as it runs on a model that `source` fitted elsewhere, or with None on the backbone.

        Override this to take `starts_from`, and raise ValueError for a source that will not do.
        """
        if source is not None:
            raise ValueError("it always starts from the backbone. Remove `starts_from`")
        return self

    def state_for(self, state: State, text: ClassText) -> State:
        """Override this if what was learned holds for other classes: give the state that classifies those."""
        raise NotImplementedError

    def takes_other_classes(self) -> bool:
        return type(self).state_for is not Method.state_for

    def trained_parameters(self, state: State) -> int:
        """How many numbers gradient descent changed. By default those under `delta.`."""
        return sum(tensor.numel() for name, tensor in state.items() if name.startswith(DELTA))

    def lacks(self, config: dict[str, Any]) -> str | None:
        """What the method needs that a backbone with this open_clip configuration does not have."""
        return None

    def published_settings(self) -> Mapping[str, Mapping[str, Any]]:
        """Override this to give the settings that the authors chose for each catalogue dataset."""
        return {}

    def for_dataset(self, name: str) -> Self:
        """The method as it runs on a dataset. A value that the user set wins over a published one."""
        published = self.published_settings().get(name, {})
        return self.model_copy(
            update={key: published[key] for key in published.keys() & self.left_to_dataset()}
        )

    def left_to_dataset(self) -> set[str]:
        """The settings whose value depends on the dataset, because the user did not set them."""
        varying = {key for settings in self.published_settings().values() for key in settings}
        return {key for key in varying if key not in self.model_fields_set or getattr(self, key) is None}

    def idle_settings(self) -> dict[str, str]:
        """Override this to name the settings that have no effect beside the others, each with why."""
        return {}

    def work(self, size: Size) -> Work:
        return Work(state_bytes=4 * size.classes * size.cost.feature_width)

    def fit_together(self, givens: Sequence[Given]) -> list[Fitted]:
        """Override this where several seeds train faster at once. Each must equal its own `fit`."""
        return [self.fit(given) for given in givens]


class Endpoint(Method):
    """A method whose weights can be interpolated with zero-shot's, and so serve every alpha rule.

    Its state holds a trained tensor `x` as `x`, the zero-shot value (absent if that is zero), and
    `delta.x`, what training added.
    """

    def logits_along(self, state: State, images: Images, alphas: Sequence[float]) -> Tensor:
        """Logits of shape (alphas, images, classes). Override this to share work between alphas."""
        return torch.stack([self.logits(interpolate(state, alpha), images) for alpha in alphas])


def interpolate(state: State, alpha: float) -> State:
    """Equation 1 of the AWE paper: (1 - alpha) zero-shot + alpha trained = zero-shot + alpha delta."""
    mixed = {name: tensor for name, tensor in state.items() if not name.startswith(DELTA)}
    for name in state.keys() - mixed.keys():
        target = name.removeprefix(DELTA)
        step = alpha * state[name].float()  # in fp32: most of an update is below bf16's resolution
        mixed[target] = mixed[target] + step if target in mixed else step
    return mixed
