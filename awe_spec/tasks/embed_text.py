"""The task that makes class vectors from text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from awe_spec.core.hashing import digest
from awe_spec.methods.given import ClassText
from awe_spec.models.features import FeatureSource
from awe_spec.tasks.task import Context, Output, Task

_TOKENS_A_SENTENCE = 6  # after shared prefixes; only for estimates


@dataclass(frozen=True, eq=False)
class EmbedText(Task):
    """Makes one vector for each class from its sentences."""

    kind = "embed text"
    version = 2
    has_tensors = runs_anywhere = True

    title: str
    source: FeatureSource
    classes: list[str]
    sentences: list[list[str]]
    prompts: list[str]
    """The sentences that came from templates, which must fit the model whole."""
    stand_in: bool = False
    """Whether the descriptions are not at hand, so that the sentences only serve to count the work."""

    @cached_property
    def _sentences_key(self) -> str:
        return digest([self.classes, self.sentences])

    def facts(self) -> dict[str, Any]:
        return {"weights": self.source.backbone.key, "prompts": self._sentences_key}

    def guessed_facts(self) -> set[str]:
        weights = any(part.weights.is_stand_in for part in self.source.backbone.parts)
        guessed = {"weights": weights, "prompts": self.stand_in}
        return {name for name, is_guessed in guessed.items() if is_guessed}

    def check(self) -> None:
        self.source.backbone.text.refuse_long_prompts(self.prompts, self.title)

    def run(self, context: Context) -> Output:
        backbone = self.source.backbone
        values = {"logit_scale": backbone.logit_scale, "logit_bias": backbone.logit_bias}
        return Output(values, {"class_vectors": backbone.class_vectors(self.sentences)})

    def class_text(self, context: Context) -> ClassText:
        """Its stored output, as methods take it."""
        backbone = self.source.backbone
        vectors = context.tensors(self)["class_vectors"].to(backbone.device, copy=True)
        return ClassText(backbone, self.classes, self.sentences, vectors, **context.values(self))

    def gflop(self) -> float:
        return sum(map(len, self.sentences)) * _TOKENS_A_SENTENCE * self.source.backbone.cost.token_gflop
