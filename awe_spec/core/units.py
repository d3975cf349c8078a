"""Sizes, durations and counts for people to read."""

from humanize import naturaldelta, naturalsize


def size_text(size: float) -> str:
    """Bytes, as in `1.2 GB`."""
    return naturalsize(size)


def duration_text(seconds: float) -> str:
    """Seconds, as in `3 minutes`."""
    return naturaldelta(seconds) if seconds < 3600 else f"{seconds / 3600:,.1f} hours"


def shots_text(shots: int) -> str:
    """As in `1 shot` or `4 shots`."""
    return "1 shot" if shots == 1 else f"{shots} shots"
