"""A task's key changes exactly when something that can change its output does."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.lab import BIRDS

CHOICES = {
    "lr": [0.1, 0.2],
    "steps": [20, 30],
    "prompts": ["a {}.", "the {}."],
    "shots": [1, 2],
    "seeds": [1, 2],
    "precision": ["fp32", "bf16"],
    "backbone": ["local-dir:vit", "local-dir:resnet"],
}
recipes = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CHOICES.items()})
companies = st.lists(st.sampled_from(["zero-shot", "frolic", "awe-ft", "tip-adapter"]), unique=True)
labels = st.sampled_from(["a", "Study 2", "é"])


@settings(
    derandomize=True,
    max_examples=40,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(recipes, st.sampled_from(list(CHOICES)), companies, labels, st.booleans())
def test_keys_follow_the_recipe_and_nothing_else(lab, recipe, changed, company, label, keep):
    def key(recipe, company=(), label="probe", **protocol):
        method = {"method": "lp", "name": label} | {name: recipe[name] for name in ("lr", "steps", "prompts")}
        protocol |= {name: recipe[name] for name in ("shots", "seeds", "precision", "backbone")}
        spec = lab.spec([*company, method], name=label, datasets=[BIRDS | {"name": label}], **protocol)
        (cell,) = (each for each in lab.plan(spec).cells if each.entry.name == label)
        return cell.evaluation.key

    other = next(value for value in CHOICES[changed] if value != recipe[changed])
    assert key(recipe) == key(recipe, company, label, keep_checkpoints=keep, curves=["test"])
    assert key(recipe) != key(recipe | {changed: other})
