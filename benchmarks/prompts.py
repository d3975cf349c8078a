"""Prompt learners and test-time methods at 100 classes, beside plain versions in autocast."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.data.image_inputs import identify
from awe_spec.data.text import fill
from awe_spec.methods import Given, Images, Labelled, Method, Size, State
from awe_spec.methods.given import Start
from awe_spec.methods.prompts.context import learned
from awe_spec.methods.snapshots import Trainings
from awe_spec.models.features import FeatureSource
from awe_spec.spec.method_entry import parse_method
from benchmarks import stock_prompts as plain
from benchmarks.agreement import Gate, of_size, of_spread
from benchmarks.bench import Bench, Timing
from benchmarks.direct import given_to

_CLASSES = open_clip.IMAGENET_CLASSNAMES[::10]


class _Case:
    """A method with some real images as its shots, and open_clip's model beside it."""

    def __init__(self, bench: Bench, name: str, shots: int, **settings: object) -> None:
        self.bench, self.method = bench, parse_method({"method": name, **settings}).method
        backbone, files = bench.backbone, [identify(path) for path in bench.paths(shots)]
        self.images = Images(files, source := FeatureSource(backbone, None))
        declared = self.method.features_to_fit(Size(len(_CLASSES), shots, backbone.cost, 1)).get("shots")
        labels = torch.arange(shots, device=bench.device) % len(_CLASSES)
        vectors = backbone.text.class_vectors(fill(["a photo of a {}."], _CLASSES))
        self.given = given_to(
            backbone, _CLASSES, vectors, shots=Labelled(Images(files, source, declared, 1), labels)
        )
        self.given = replace(self.given, logit_scale=backbone.logit_scale)

    def clip(self, given: Given | None = None) -> plain.PlainClip:
        return plain.PlainClip(self.bench.stock, given or self.given, self.bench.autocast)

    def race_steps(
        self, job: str, theirs: Callable[[Given], Tensor], ours: Callable[[State], Tensor], timed: range
    ) -> Timing:
        """The mean time of the `timed` steps. Each side gives what its training changed."""
        seconds = []

        def side(train: Callable[[Given], Tensor]) -> Tensor:
            ends = []

            def note_the_time(_: float) -> None:
                torch.zeros(1, device=self.bench.device).item()  # which waits for a GPU
                ends.append(time.perf_counter())

            monitor = SimpleNamespace(**vars(self.given.monitor) | {"progress": note_the_time})
            torch.manual_seed(0)
            result = train(replace(self.given, monitor=monitor, trainings=Trainings()))
            seconds.append((ends[timed.stop - 1] - ends[timed.start - 1]) / len(timed))
            return result.flatten()

        timing = self.bench.race(
            job,
            "plain open_clip",
            lambda: side(theirs),
            lambda: side(lambda given: ours(self.method.fit(given).state)),
            [Gate("change", of_size, 2.5 * self.bench.rounding)],
            rounds=1,
        )
        return replace(timing, baseline_seconds=seconds[0], seconds=seconds[1])

    def race_images(
        self,
        job: str,
        theirs: Callable[[], Tensor],
        method: Method,
        state: State,
        untuned: Tensor | None = None,
    ) -> Timing:
        """The time for each image. A method that tunes is judged on how far it moves the `untuned` logits."""
        gate, before = Gate("logits", of_spread, self.bench.rounding), 0 if untuned is None else untuned
        if untuned is not None:  # a step by the sign of each gradient magnifies rounding, as in fine-tuning
            gate = Gate(
                "change of logits", of_spread, 0.5 if self.bench.backbone.precision == "bf16" else 0.1
            )
        timing = self.bench.race(
            job,
            "plain open_clip",
            lambda: _centred(theirs() - before),
            torch.no_grad()(lambda: _centred(method.logits(state, self.images) - before)),
            [gate],
            rounds=1 if self.bench.device.type == "cpu" else 2,
        )
        count = len(self.images)
        return replace(
            timing, baseline_seconds=timing.baseline_seconds / count, seconds=timing.seconds / count
        )

    def centres(self) -> Tensor:
        return plain.crops_of(self.images, range(len(self.images)), [None] * len(self.images))


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(-1, keepdim=True)


def _depth(bench: Bench) -> int:
    return min(9, bench.backbone.hooked_text().shape[0])


def _learner(case: _Case, name: str, train: Callable[[plain.PlainClip], State], words: int) -> Timing:
    """Two epochs, of which the second is timed, with the embedding of its crops."""
    start, steps = case.clip().words(words), len(case.images) // case.method.batch_size
    return case.race_steps(
        f"{name}, a training step",
        lambda given: train(case.clip(given))["context"] - start,
        lambda state: state["context"] - start,
        range(steps, 2 * steps),
    )


def cocoop(bench: Bench, scale: int) -> Iterator[Timing]:
    case, trained = _Case(bench, "cocoop", 8 * scale, epochs=2), {}
    yield _learner(case, "cocoop", lambda clip: trained.update(plain.cocoop(clip, case.method)) or trained, 4)
    state = case.method.state_for(trained | {"scale": torch.tensor(case.given.logit_scale)}, case.given)
    theirs = torch.no_grad()(lambda: plain.cocoop_logits(case.clip(), state, case.centres()))
    yield case.race_images("cocoop, a test image", theirs, case.method, state)


def maple(bench: Bench, scale: int) -> Iterator[Timing]:
    case = _Case(bench, "maple", 8 * scale, epochs=2, depth=_depth(bench))
    yield _learner(case, "maple", lambda clip: plain.maple(clip, case.method), 2)


def promptsrc(bench: Bench, scale: int) -> Iterator[Timing]:
    case = _Case(bench, "promptsrc", 16 * scale, epochs=2, depth=_depth(bench))
    # Both sides get the teacher's class vectors from the product, since a plain pass would take minutes.
    templates = [each("{}") for each in open_clip.OPENAI_IMAGENET_TEMPLATES[:60]]
    teacher = F.normalize(case.given.raw_class_vectors(fill(templates, _CLASSES)), dim=-1)
    yield _learner(case, "promptsrc", lambda clip: plain.promptsrc(clip, case.method, teacher), 4)


def two_stage(bench: Bench, scale: int) -> Iterator[Timing]:
    first = 2 * scale
    case = _Case(bench, "2sfs", 32, steps=first + 1, first_stage=first / (first + 1))
    start = bench.backbone.hooked_image().layer_norms()[:, 1, 0]

    def theirs(given: Given) -> Tensor:
        model = copy.deepcopy(bench.stock)
        plain.two_stage(plain.PlainClip(model, given, bench.autocast), case.method)
        return torch.stack([block.ln_2.weight for block in model.visual.transformer.resblocks]) - start

    timed = range(min(2, first - 1), first)
    yield case.race_steps(
        "2sfs, a step of its first stage", theirs, lambda state: state["image_norms"][:, 1, 0] - start, timed
    )


def tpt(bench: Bench, scale: int) -> Iterator[Timing]:
    case = _Case(bench, "tpt", 8 * scale if bench.device.type == "cuda" else 2 * scale)
    state = case.method.fit(case.given).state
    zero_shot = case.images.features() @ case.given.zero_shot_head.T
    yield case.race_images(
        "tpt, a test image",
        lambda: plain.tuned_logits(case.clip(), case.method, learned(state), case.images),
        case.method,
        state,
        zero_shot,
    )


def promptalign(bench: Bench, scale: int) -> Iterator[Timing]:
    source = _Case(bench, "maple", 4, epochs=1, depth=min(3, _depth(bench)))
    start = Start(
        source.method,
        {name: each.detach() for name, each in source.method.fit(source.given).state.items()},
        source.images,
    )
    case = _Case(bench, "promptalign", 2 * scale, starts_from={"dataset": "any", "method": "maple"})
    state = {
        name: each.to(bench.device)
        for name, each in case.method.fit(replace(case.given, start=start)).state.items()
    }
    with torch.no_grad():
        statistics = plain.token_statistics(case.clip(), start.state, source.images)
        before = source.method.logits(start.state, case.images)
    yield case.race_images(
        "promptalign, a test image",
        lambda: plain.tuned_logits(case.clip(), case.method, learned(start.state), case.images, statistics),
        case.method,
        state,
        before,
    )
