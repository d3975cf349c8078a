"""Ways to adapt CLIP. These names are all that a new method or alpha rule needs."""

from awe_spec.methods.base import Endpoint, Fitted, Method, Size, State, Work
from awe_spec.methods.given import ClassText, Features, Given, Images, Labelled
from awe_spec.methods.registry import register
from awe_spec.methods.rule import Choice, Curve, HeldOut, OtherDatasets, Rule, Validation

__all__ = [
    "Choice",
    "ClassText",
    "Curve",
    "Endpoint",
    "Features",
    "Fitted",
    "Given",
    "HeldOut",
    "Images",
    "Labelled",
    "Method",
    "OtherDatasets",
    "Rule",
    "Size",
    "State",
    "Validation",
    "Work",
    "register",
]
