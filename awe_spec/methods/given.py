"""What a method is handed. Whatever it did not declare is simply not there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import LeakError
from awe_spec.core.stages import Report, unreported
from awe_spec.data.images import ImageFile
from awe_spec.methods.snapshots import Monitor, Trainings
from awe_spec.models.backbone import Backbone
from awe_spec.models.cropper import Cropper
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import Augmentation, View

if TYPE_CHECKING:
    from awe_spec.methods.base import Method, State

Use = Literal["shots", "val", "support", "unlabelled"]


@dataclass(frozen=True)
class Features:
    """The frozen features that a method reads of some images. `plan` counts these, and it gets no others."""

    centre: bool = True
    augmentation: Augmentation | None = None
    views: int = 0
    """How many random crops of each image, made with `augmentation`."""
    projected: bool = True
    """False for the features that enter the tower's last projection."""
    centres_of_first: int | None = None
    """The centre crops of only so many images."""

    def random_views(self, seed: int) -> list[View]:
        """The random crops that it declares, under this seed."""
        if not self.augmentation:
            return []
        return [View(self.augmentation, seed, number) for number in range(self.views)]


NO_FEATURES = Features(centre=False)


class Images:
    """Images without their labels or their paths, which name the class.

    With no `declared` features, any may be asked for. `seed` picks the declared views.
    """

    def __init__(
        self,
        files: Sequence[ImageFile],
        source: FeatureSource,
        declared: Features | None = None,
        seed: int = 0,
        progress: Report = unreported,
    ) -> None:
        self._files, self._source, self._declared, self._seed = files, source, declared, seed
        self.backbone = source.backbone
        self.progress = progress
        """A slow `logits` tells it what share of its work is done, which moves the progress bar."""

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, chosen: slice) -> Images:
        return Images(self._files[chosen], self._source, self._declared, self._seed)

    def features(self, view: View | None = None) -> Tensor:
        """Unit features from the frozen tower, of the centre crop or of a random view."""
        return F.normalize(self.raw_features(view), dim=-1)

    def features_of_views(self, views: Sequence[View | None]) -> Tensor:
        """The same for many views, of shape (images, views, width). It is faster than one by one."""
        self._source.embed_ahead(self._files, views, (self._declared or Features()).projected)
        return torch.stack([self.features(view) for view in views], dim=1)

    def raw_features(self, view: View | None = None) -> Tensor:
        """As `features`, but not normalised."""
        declared = self._declared or Features()
        if self._declared and not (
            declared.centre
            if view is None
            else view.augmentation == declared.augmentation and view.number < declared.views
        ):
            raise LeakError(
                "The method reached for features without declaring them. Add them to its `Features`."
            )
        return self._source.features(self._files, view, declared.projected).to(self.backbone.device)

    def views(self, seed: int | None = None) -> list[View]:
        """The random views that the method declared, by default under the cell's seed."""
        declared, seed = self._declared, self._seed if seed is None else seed
        if not (declared and declared.augmentation):
            raise LeakError(
                "The method reached for views without declaring them. Add them to its `Features`."
            )
        return declared.random_views(seed)

    def pixels(self) -> Tensor:
        """Centre crops, as uint8 of shape (images, height, width, 3), on the device."""
        return self._source.centre_crops(self._files)

    def ids(self) -> Tensor:
        """A number for each image that depends only on its content."""
        return torch.tensor([int(file.sha256[:15], 16) for file in self._files], device=self.backbone.device)

    def cropper(self) -> Cropper:
        """For many batches of random crops."""
        return self._source.cropper(self._files)


@dataclass(frozen=True)
class Labelled:
    """Images with their labels."""

    images: Images
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def features(self, view: View | None = None) -> Tensor:
        return self.images.features(view)

    def views(self) -> list[View]:
        return self.images.views()

    @property
    def k(self) -> int:
        """The number of images in the largest class."""
        return int(torch.bincount(self.labels).max())


@dataclass(frozen=True)
class ClassText:
    """The classes to tell apart, and the zero-shot classifier that their text gives."""

    backbone: Backbone
    classes: list[str]
    sentences: list[list[str]]
    """For each class, the sentences behind its class vector."""
    class_vectors: Tensor
    """Unit text features, of shape (classes, width)."""
    logit_scale: float
    logit_bias: float = field(default=0.0, kw_only=True)
    """SigLIP adds this to every class's logit, so it changes no probability."""

    @property
    def zero_shot_head(self) -> Tensor:
        return self.logit_scale * self.class_vectors

    def raw_class_vectors(self, sentences: Sequence[Sequence[str]] | None = None) -> Tensor:
        """The mean of each class's text features, with nothing made unit. By default of its own sentences."""
        sentences = sentences or self.sentences
        texts = self.backbone.widened(
            self.backbone.text.encode([text for each in sentences for text in each])
        )
        return torch.stack([each.mean(0) for each in texts.split([len(each) for each in sentences])])


@dataclass(frozen=True)
class Start:
    """A model that was fitted on another dataset, the source."""

    method: Method
    state: State
    shots: Images
    """The source's, for their pixels."""


@dataclass(frozen=True)
class Given(ClassText):
    """All that a method's `fit` may use."""

    seed: int
    monitor: Monitor
    labelled: dict[Use, Labelled] = field(default_factory=dict, repr=False)
    pool: Images | None = field(default=None, repr=False)
    trainings: Trainings = field(default_factory=Trainings, repr=False, compare=False)
    """How far each of this fit's calls to `optimise` has come."""
    is_stream: bool = False
    """Whether the unlabelled images are in their order of arrival. Otherwise it means nothing."""
    start: Start | None = field(default=None, repr=False)
    """What the spec's `starts_from` names."""

    @property
    def shots(self) -> Labelled:
        """The first shot of every class, then the second of every class, and so on."""
        return self._declared("shots")

    @property
    def val(self) -> Labelled:
        return self._declared("val")

    @property
    def support(self) -> Labelled:
        """Images that were generated or retrieved from the class names."""
        return self._declared("support")

    @property
    def unlabelled(self) -> Images:
        """The test images."""
        if self.pool is None:
            raise _undeclared("unlabelled")
        return self.pool

    def _declared(self, use: Use) -> Labelled:
        if use not in self.labelled:
            raise _undeclared(use)
        return self.labelled[use]


def _undeclared(use: Use) -> LeakError:
    return LeakError(f"The method reached for '{use}' without declaring it. Add it to its `uses`.")
