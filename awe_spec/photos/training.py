"""Fitting one method, and zero-shot beside it, on each of several sets of photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import torch

from awe_spec.core.workspace import Workspace
from awe_spec.data.dataset import ImageSet
from awe_spec.methods import Features
from awe_spec.methods.predictor import Predictor
from awe_spec.models.features import FeatureSource
from awe_spec.photos.embedding import EmbedPhotos
from awe_spec.photos.folds import SEED, Photos
from awe_spec.photos.picks import MOST_CANDIDATES
from awe_spec.photos.review import HeldOut
from awe_spec.planning.class_texts import text_task
from awe_spec.planning.method_tasks import MethodTasks, ModelTasks
from awe_spec.planning.plan import Plan
from awe_spec.runtime.estimate import seconds_for
from awe_spec.runtime.executor import Executor
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.preflight import preflight
from awe_spec.runtime.store import Store
from awe_spec.spec.method_entry import MethodEntry, parse_method
from awe_spec.tasks.choose_alpha import ChooseAlpha
from awe_spec.tasks.fit import Fit
from awe_spec.tasks.scored import Target
from awe_spec.tasks.task import FeatureRequest, Task, in_order


@dataclass(frozen=True)
class Trained:
    """A model of one set of photos, with what its training recorded."""

    photos: Photos
    fit: Fit
    predictor: Predictor
    losses: list[list[float]]
    metrics: dict[str, float]

    def held_out(self) -> HeldOut:
        files, labels = list(self.photos.test.files), torch.tensor(self.photos.test.labels)
        return HeldOut(files, labels, self.predictor.logits(files, self.fit.source))


class PhotoTraining:
    """The plan of those fits. It has no cells, since logits are wanted and not only a score."""

    def __init__(
        self,
        sets: Sequence[Photos],
        entry: MethodEntry,
        backbone: str,
        source: FeatureSource,
        templates: Sequence[str],
        words: Mapping[str, str],
        workspace: Workspace,
    ) -> None:
        self.backbone, self.source, self.templates = backbone, source, templates
        self.entry, self._sets, self._workspace, self._store = entry, sets, workspace, Store(workspace)
        text_of, depth = (
            cache(partial(text_task, source, templates=templates, words=words)),
            max(each.depth for each in sets),
        )
        ours = MethodTasks(backbone, source, entry, text_of, [depth], [SEED])
        zero_shot = MethodTasks(backbone, source, parse_method("zero-shot"), text_of, [0], [0])
        uses_shots = "shots" in entry.method.declared()
        seed = SEED if uses_shots or entry.method.random else 0
        self._models = [ours.model(each, each.depth if uses_shots else 0, seed) for each in sets]
        self._baseline = zero_shot.model(sets[0], 0, 0)
        # The review and the test of familiarity read the frozen features of all these.
        whole = sets[0]
        shots = whole.shots(SEED, whole.depth).files if whole.depth else ()
        every = [*shots, *whole.test.files, *whole.pool.first(MOST_CANDIDATES).files]
        centres = FeatureRequest(ImageSet(every, [0] * len(every)), Features(), seed)
        embedding = EmbedPhotos(whole.name, source, [*self._models[0].fit.feature_requests(), centres])
        fits = (task for model in (*self._models, self._baseline) for task in model.tasks)
        self._tasks: list[Task] = [self._baseline.fit.text, embedding, *fits]
        self._scoring = [
            ours.evaluation(model, Target("photos", each.test))
            for model, each in zip(self._models, sets, strict=True)
        ]

    def _pending(self, tasks: Sequence[Task]) -> PendingTasks:
        return PendingTasks(Plan("fit", self.source.backbone.device, (), tuple(in_order(tasks))), self._store)

    def seconds(self) -> float:
        """It includes classifying the held-out photos, which `run` leaves to its caller."""
        return seconds_for(self._pending([*self._tasks, *self._scoring]))

    def run(self, progress: bool) -> tuple[list[Trained], list[Trained]]:
        """The method's models and zero-shot's, in the order of the sets."""
        preflight(pending := self._pending(self._tasks), self._workspace)
        executor = Executor(pending, self._store, self._workspace, progress)
        executor.finish_tasks()

        def trained(photos: Photos, model: ModelTasks) -> Trained:
            alpha = (
                executor.values(model.alpha)["alpha"] if isinstance(model.alpha, ChooseAlpha) else model.alpha
            )
            return Trained(
                photos, model.fit, model.fit.predictor(executor, alpha), **executor.values(model.fit)
            )

        ours = [trained(*each) for each in zip(self._sets, self._models, strict=True)]
        return ours, [trained(photos, self._baseline) for photos in self._sets]
