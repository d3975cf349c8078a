"""What a backbone costs in arithmetic and disk, from its configuration alone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """The sizes from which a method estimates its work."""

    image_gflop: float
    """One image forward. Training on it takes three times this."""
    token_gflop: float
    """One token through the text tower."""
    image_parameters: int
    feature_width: int
