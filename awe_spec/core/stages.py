"""Reporting how much of a job is done, when the job has stages."""

from collections.abc import Callable

type Report = Callable[[float], None]
"""It is told what share of a job is done, from 0 to 1."""


def unreported(share: float) -> None:
    """The report of a job that nobody watches."""


def stage(report: Report, start: float, end: float) -> Report:
    """The report of one stage, which takes the whole job from `start` to `end`."""
    return lambda share: report((1 - share) * start + share * end)
