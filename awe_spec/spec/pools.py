"""Test images as they arrive in use: few at a time, of few classes, skewed, or one class after another.

A spec lists the ways to draw them as `protocol.pools`.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.random import RandomState  # NumPy keeps its draws the same in every release
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from awe_spec.core.errors import DataError
from awe_spec.core.hashing import digest
from awe_spec.core.settings import Count, Settings, as_list
from awe_spec.data.dataset import AbsentImages, Pools
from awe_spec.data.splits import Splits

MAX_IMAGES = 2_000_000
_STREAM_BATCH = 128

type Places = NDArray[Any]


class Pool(Settings):
    """One way to draw test images."""

    name: Annotated[str, Field(pattern=r"^\w[\w .+-]{0,49}$")]
    """Results call the test set DATASET/NAME."""
    images: Count | None = None
    """In each pool, or each batch of a stream. By default all there are, or 128 in a stream."""
    classes: Annotated[list[Count], BeforeValidator(as_list), Field(max_length=2)] = []
    """How many classes are present: a number, or the two ends of a range. By default all."""
    imbalance: Annotated[float, Field(ge=1)] = 1.0
    """How many times as large the largest class is as the smallest. Sizes fall geometrically."""
    stream: PositiveFloat | Literal["separate"] | None = None
    """A Dirichlet concentration: the lower, the more a class's images come together."""
    draws: Count = 100

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.stream and (self.classes or self.imbalance > 1):
            raise ValueError(
                "a stream goes through the whole test set. Remove `classes` and `imbalance`, or `stream`"
            )
        if not (self.stream or self.images or self.classes or self.imbalance > 1):
            raise ValueError(
                "this pool is the whole test set. Set `images`, `classes`, `imbalance` or `stream`"
            )
        return self

    def draw(self, labels: Places, random: RandomState) -> list[Places]:
        """The batches of one draw, as places in the test set. Only a stream has more than one."""
        groups = np.split(labels.argsort(stable=True), np.bincount(labels).cumsum()[:-1])
        groups = [groups[label] for label in random.permutation(len(groups)) if len(groups[label])]
        if self.stream:
            size = min(self.images or _STREAM_BATCH, len(labels))
            order = np.concatenate([random.permutation(slot) for slot in self._slots(groups, size, random)])
            return list(order[: len(order) // size * size].reshape(-1, size))
        if self.classes:
            groups = groups[: random.randint(min(self.classes), max(self.classes) + 1)]
        if self.imbalance > 1:
            shares = self.imbalance ** -np.linspace(0, 1, len(groups))
            sizes = shares * min([len(group) for group in groups] / shares)
            groups = [
                random.permutation(group)[: max(1, round(size))]
                for group, size in zip(groups, sizes, strict=True)
            ]
        return [random.permutation(np.concatenate(groups))[: self.images]]

    def _slots(self, groups: list[Places], batch: int, random: RandomState) -> Iterator[Places]:
        """A stream's stretches. Each class is dealt among them in shares drawn from the Dirichlet."""
        if not isinstance(self.stream, float):
            return iter(groups)
        shape = len(groups), min(len(groups), sum(map(len, groups)) // batch)
        # A gamma variate, as a logarithm, since at a low concentration nearly all of them underflow.
        logs = (
            np.log(random.gamma(self.stream + 1, size=shape)) + np.log1p(-random.rand(*shape)) / self.stream
        )
        shares = np.exp(logs - logs.max(1, keepdims=True))
        ends = (shares / shares.sum(1, keepdims=True)).cumsum(1)[:, :-1]
        dealt = (
            np.split(group, (end * len(group)).astype(int)) for group, end in zip(groups, ends, strict=True)
        )
        return map(np.concatenate, zip(*dealt, strict=True))


class PooledTestSet(Splits):
    """All the draws of one kind of pool, end to end. They are the same for every method and seed."""

    def __init__(self, whole: Splits, pool: Pool) -> None:
        super().__init__({})
        self.name, self.classes, self.depth = f"{whole.name}/{pool.name}", whole.classes, 0
        self.digest, self.departures, self.capped = whole.digest, whole.departures, whole.capped
        recipe = digest(pool.model_dump(mode="json", exclude={"name"}))
        most = pool.draws * min(len(whole.test), (not pool.stream and pool.images) or len(whole.test))
        if most > MAX_IMAGES:
            raise DataError(
                f"{self.name}: its draws may have {most:,} images, over the limit of {MAX_IMAGES:,}. "
                "Lower `draws` or `images`."
            )
        if isinstance(whole.test, AbsentImages):
            self.test, self.pools = (
                whole.test,
                Pools(recipe, [[most // pool.draws]] * pool.draws, bool(pool.stream)),
            )
            return
        labels = np.array(whole.test.labels)
        draws = [pool.draw(labels, RandomState(number)) for number in range(pool.draws)]
        self.test = whole.test.at(np.concatenate([batch for draw in draws for batch in draw]).tolist())
        self.pools = Pools(recipe, [list(map(len, draw)) for draw in draws], bool(pool.stream))
