"""What a method is: its settings, how it is fitted, and how the result classifies."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.settings import Settings
from awe_spec.methods.given import Given, Images, Use
from awe_spec.models.cost import Cost

State = dict[str, Tensor]
DELTA = "delta."
_IMAGES_AT_ONCE = 1024


@dataclass(frozen=True)
class Fitted:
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


class Work(NamedTuple):
    """What a fit will take. It only feeds estimates of time and disk."""

    gflop: float = 0.0
    """Apart from embedding with the frozen tower."""
    views: int = 0
    """Random views of each shot that the frozen tower embeds."""
    state_bytes: int = 0
    gflop_per_image: float = 0.0
    """Extra work to classify one image."""
    view_kind: str = "mild"
    """Methods share views only if they are of one kind."""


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

    @abstractmethod
    def fit(self, given: Given) -> Fitted: ...

    def logits(self, state: State, images: Images) -> Tensor:
        """By default a linear head, `weight` and optionally `bias`, on unit features."""
        return F.linear(images.features(), state["weight"], state.get("bias"))

    def declared(self) -> frozenset[Use]:
        """Override this where a setting changes what the method uses."""
        return self.uses

    def lacks(self, config: dict[str, Any]) -> str | None:
        """What the method needs that a backbone with this open_clip configuration does not have."""
        return None

    def for_dataset(self, name: str) -> Self:
        """Override this to fill in published per-dataset constants."""
        return self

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


def classify(
    method: Method, state: State, images: Images, alphas: Sequence[float] = (1.0,)
) -> Iterator[Tensor]:
    """Logits of shape (alphas, images, classes), for a bounded number of images at a time."""
    state = {name: tensor.to(images.backbone.device) for name, tensor in state.items()}
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        part = images[start : start + _IMAGES_AT_ONCE]
        with torch.no_grad():
            logits = (
                method.logits_along(state, part, alphas)
                if isinstance(method, Endpoint)
                else method.logits(state, part)[None]
            )
        yield logits
