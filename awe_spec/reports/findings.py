"""What a study found: which method leads, and whether its lead is more than noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from awe_spec.core.errors import AweSpecError
from awe_spec.core.units import shots_text
from awe_spec.reports.compare import Correctness, Difference, corrected, difference
from awe_spec.reports.statistics import MIN_SEEDS
from awe_spec.reports.study import MARKS, Pair, Study, Summary, subject


@dataclass(frozen=True)
class Lead:
    """The two best methods at one number of shots."""

    when: str
    leader: str
    sentence: str
    """What follows the leader's name."""
    verdict: str
    is_clear: bool


@dataclass(frozen=True)
class Finding:
    """The leads on one backbone, and on one test set or average."""

    title: str
    subject: str
    leads: list[Lead]
    notes: list[str]


def ranking(study: Study, backbone: str, pairs: Sequence[Pair], k: int) -> list[tuple[str, Summary]]:
    """The ranked methods that have all their results, the most accurate first."""
    summaries = (
        (name, study.summary(backbone, pairs, name, k)) for name in study.methods if study.is_ranked(name)
    )
    complete = [(name, each) for name, each in summaries if each and each.complete]
    return sorted(complete, key=lambda each: -(each[1].mean or 0))


def findings(study: Study, correct: Correctness) -> Iterator[Finding]:
    """Each backbone has its own, so that no method leads because of its backbone."""
    for backbone in study.grid.backbones:
        for name, pairs in study.groups().items():
            best = {
                k: two for k in study.shots or [0] if len(two := ranking(study, backbone, pairs, k)[:2]) == 2
            }
            tested: dict[int, Difference] = {}
            for k, ((first, _), (second, _)) in best.items():
                try:
                    found = difference(study, first, study, second, backbone, (name, pairs), k, correct)
                except AweSpecError:  # a results file without its lock may mix test sets
                    found = None
                tested |= {k: found} if found else {}
            tested = dict(zip(tested, corrected(list(tested.values())), strict=True))
            marks = "".join(summary.marks for two in best.values() for _, summary in two)
            notes = [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in marks]
            if any(each.full_interval and each.image_variance is None for each in tested.values()):
                notes.append("These ranges cover only the seeds, and not the draw of test images.")
            if leads := [_lead(study, k, two, tested.get(k)) for k, two in best.items()]:
                yield Finding(f"{name}, {backbone}", subject(pairs), leads, notes)


def _lead(study: Study, k: int, best: Sequence[tuple[str, Summary]], found: Difference | None) -> Lead:
    (first, ours), (second, theirs) = best
    gap = round(ours.mean or 0, 2) - round(theirs.mean or 0, 2)
    labels = "" if study.labels(first) in ("shots", "none") else f" (labels: {study.labels(first)})"
    score = f"{ours.mean:.2f}%{ours.marks}{labels}"
    sentence = (
        f"leads with {score}, {gap:.2f} points ahead of {second}{theirs.marks}."
        if gap
        else f"ties with {second}{theirs.marks} at {score}."
    )
    is_clear = found is not None and found.verdict == "higher"
    return Lead(shots_text(k) if k else "No shots", first, sentence, _verdict(found) if gap else "", is_clear)


def _verdict(found: Difference | None) -> str:
    if found is None:
        return "Their results cannot be paired, so this may be noise."
    if found.same_shots:
        return "Every seed had the same shots, so this may be noise."
    if (bounds := found.full_interval) is None:
        needed = "stored predictions" if found.seedless else f"{MIN_SEEDS} seeds"
        return f"It takes {needed} to tell whether this is noise."
    word = "Beyond noise" if found.verdict == "higher" else "Within noise"
    return f"{word} ({bounds[0]:+.1f} to {bounds[1]:+.1f})."
