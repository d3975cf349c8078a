"""A method reaches only the labels that it declares. Every registered method is covered."""

import json
import random

import pytest
import torch

from awe_spec.core.errors import LeakError
from awe_spec.methods.registry import available
from tests.support.lab import BIRDS
from tests.support.quick import quick
from tests.support.stand_ins import write_dataset


def scramble(lab, parts):
    path = lab.root / "birds/split.json"
    split = json.loads(path.read_text())
    for part in parts:
        labels = random.Random(0).sample([row[1:] for row in split[part]], len(split[part]))
        split[part] = [[row[0], *label] for row, label in zip(split[part], labels, strict=True)]
    path.write_text(json.dumps(split))


def test_scrambled_labels_change_no_model_that_does_not_declare_them(new_lab):
    # Every method alone and with AWE, and every rule with the linear probe.
    names = [
        name
        for name, (method, rule) in available().items()
        if method.__module__.startswith("awe_spec.")
        and (rule is None or name.startswith("awe-") or name.endswith(("-lp", "-lp-oracle")))
    ]
    labs, runs = {}, {}
    for parts in ((), ("test",), ("val", "test")):
        labs[parts] = lab = new_lab("-".join(("lab", *parts)))
        scramble(lab, parts)
        write_dataset(lab.root / "generated", seed=2)
        datasets = [BIRDS, {"name": "bees", "images": "bees/images", "split": "bees/split.json"}]
        spec = lab.spec(
            [quick(name, lab) for name in names],
            shots=[2, 4],
            datasets=[
                each | {"descriptions": "sentences.json", "support": "generated/images"} for each in datasets
            ],
        )
        runs[parts] = {row.label: row for row in lab.run(spec).results if row.dataset == "birds"}
    allowed = {("test",): ("none", "shots", "shots+val"), ("val", "test"): ("none", "shots")}
    for parts, honest in allowed.items():
        for label, clean in runs[()].items():
            if clean.labels_used in honest:
                scrambled = runs[parts][label]
                assert (clean.alpha, clean.predictions) == (scrambled.alpha, scrambled.predictions), label
                states = [labs[each].state(row) for each, row in (((), clean), (parts, scrambled))]
                torch.testing.assert_close(*states, atol=0, rtol=0)
    # The scrambling itself did reach the scorer and the oracle.
    after = runs["val", "test"]
    assert any(row.accuracy != after[label].accuracy for label, row in runs[()].items())
    assert any(
        row.alpha != after[label].alpha for label, row in runs[()].items() if row.labels_used == "shots+val"
    )
    assert {row.labels_used for row in after.values() if row.method.startswith("awe-")} == {"shots"}


@pytest.mark.parametrize("wanted", ["val", "unlabelled"])
def test_reaching_for_undeclared_data_is_an_error(lab, wanted):
    with pytest.raises(LeakError, match="without declaring"):
        getattr(lab.given("lp")[1], wanted)


def test_the_order_of_test_images_says_nothing_of_their_classes(lab):
    files = lab.graph(lab.spec(["zero-shot"])).datasets["birds"].test.files
    assert files == sorted(files, key=lambda file: file.sha256)
