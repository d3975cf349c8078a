"""What the test-time methods share: many views of each image, and a model that they may start from."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field, PrivateAttr
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.core.stages import stage
from awe_spec.methods import ClassText, Features, Fitted, Given, Images, Method, Size, State, Work
from awe_spec.methods.given import NO_FEATURES
from awe_spec.methods.prompts.context import LearnsPrompts, learned
from awe_spec.methods.prompts.deep import image_hooks
from awe_spec.models.encoders.hooks import NO_HOOKS
from awe_spec.models.preprocess import STRONG, Augmentation, View


def entropy(log_probabilities: Tensor) -> Tensor:
    """In nats, over the last dimension."""
    return -(log_probabilities.exp() * log_probabilities).sum(-1)


def surest_first(logits: Tensor) -> Tensor:
    """The order of an image's views by rising entropy. Logits are (..., views, classes)."""
    return entropy(logits.log_softmax(-1)).argsort(stable=True)


class OneImageAtATime(Method):
    """A method that sees each test image alone, under the backbone or under prompts learned elsewhere."""

    uses = frozenset()
    random = True
    prompts_by_default: ClassVar[tuple[str, ...]] = ("a photo of a {}.",)

    views: int = Field(64, ge=1, le=1024)
    """The centre crop and random ones."""

    _source: LearnsPrompts | None = PrivateAttr(None)

    @property
    def augmentation(self) -> Augmentation:
        return STRONG

    def starting_from(self, source: Method | None) -> Self:
        started = self.model_copy()
        if isinstance(source, LearnsPrompts) and source.takes_other_classes():
            started._source = source
        elif source:
            raise ValueError("it starts only from prompts that serve any classes, such as coop's or maple's")
        return started

    def idle_settings(self) -> dict[str, str]:
        replaced = ("prompts", "class_text", "context_init") if self._source else ()
        return dict.fromkeys(replaced, "it takes the prompts of `starts_from`")

    def needs_pixels(self) -> bool:
        return self._source is not None and self._source.needs_pixels()

    def features_to_classify(self) -> Features:
        return (
            NO_FEATURES
            if self.needs_pixels()
            else Features(augmentation=self.augmentation, views=self.views - 1)
        )

    def fit(self, given: Given) -> Fitted:
        state = {"seed": torch.tensor(given.seed), "scale": torch.tensor(given.logit_scale)}
        if given.start:
            state |= learned(given.start.state) | {"started_elsewhere": torch.tensor(True)}
        return Fitted(self.state_for(state, given))

    def state_for(self, state: State, text: ClassText) -> State:
        source = self.source_of(state)
        return source.state_for(state, text) if source else state | {"weight": text.zero_shot_head}

    def source_of(self, state: State) -> LearnsPrompts | None:
        """The method that learned the state's prompts, which knows where they go in a sentence."""
        if "started_elsewhere" in state and not self._source:
            raise ModelError(
                "An exported model does not know where its prompts came from. Use load_checkpoint."
            )
        return self._source

    def takes_other_classes(self) -> bool:
        return True

    def viewed(self, state: State, images: Images) -> ViewedImages:
        randoms = [View(self.augmentation, int(state["seed"]), number) for number in range(self.views - 1)]
        return ViewedImages(images, [None, *randoms], state)

    def work(self, size: Size) -> Work:
        views = (self.views - 1) * size.cost.image_gflop if self.needs_pixels() else 0.0
        return super().work(size)._replace(gflop_per_image=views)


class ViewedImages:
    """Each image's centre crop, and then its random views."""

    def __init__(self, images: Images, views: Sequence[View | None], state: State) -> None:
        self._images, self._views = images, views
        with torch.no_grad():
            self._hooks = image_hooks(state)
        self.are_prompted = self._hooks is not NO_HOOKS
        """Whether the image tower has prompts, so that the cached features do not serve."""

    def features(self, share: float = 1.0) -> Tensor:
        """Unit features, of shape (images, views, width). If prompted, they are this share of the work."""
        if not self.are_prompted:
            return self._images.features_of_views(self._views)
        cropper = self._images.cropper()

        def crops(wanted: Sequence[tuple[int, View | None]], spread: Any) -> Tensor:
            return cropper.finish(
                cropper.prepare([each[0] for each in wanted], [each[1] for each in wanted], spread)
            )

        every = list(itertools.product(range(len(self._images)), self._views))
        embedder = self._images.backbone.image.adapted({}, self._hooks)
        features = embedder.embed_all(every, crops, stage(self._images.progress, 0, share))
        return F.normalize(features, dim=-1).unflatten(0, (-1, len(self._views)))

    def pixels(self, index: int, numbers: Sequence[int]) -> Tensor:
        """Some views of one image, normalised."""
        cropper = self._images.cropper()
        crops = cropper.finish(
            cropper.prepare([index] * len(numbers), [self._views[each] for each in numbers])
        )
        return self._images.backbone.image.preprocess.normalise(crops)
