"""A method reaches only the labels that it declares. Every registered method is covered."""

import inspect
import json
import random
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

import pytest
import torch

from awe_spec.core.errors import LeakError
from awe_spec.methods import Images
from awe_spec.methods.few_shot.linear_probe import LinearProbe
from awe_spec.methods.registry import available
from awe_spec.models.preprocess import MILD, View
from tests.support.lab import BIRDS, LP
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
    allowed = {
        ("test",): ("none", "source", "shots", "shots+val"),
        ("val", "test"): ("none", "source", "shots"),
    }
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


def reachable_text(root):
    """Every repr and string within reach of public attributes, items and calls that need no argument."""
    seen, waiting = {}, [root]
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen[id(each)] = each
        yield repr(each)
        if isinstance(each, Mapping):
            waiting += [*each.keys(), *each.values()]
        elif isinstance(each, list | tuple | set | frozenset):
            waiting += each
        elif isinstance(each, PurePath):
            yield str(each)
        if not type(each).__module__.startswith("awe_spec."):
            continue
        for name in dir(each):
            try:
                value = None if name.startswith("_") else getattr(each, name)
            except LeakError:
                continue
            if inspect.ismethod(value) and name not in ("release", "without_text"):
                needed = [
                    one for one in inspect.signature(value).parameters.values() if one.default is one.empty
                ]
                with suppress(LeakError, NotImplementedError):
                    value = None if needed else value()
            waiting.append(value)


def test_nothing_public_leads_to_a_path(lab, monkeypatch):
    texts, fit_together, logits_along = [], LinearProbe.fit_together, LinearProbe.logits_along

    def search(images):
        def spread(function, items):  # a callback is handed things too
            texts.extend(reachable_text(items))
            return map(function, items)

        crops = images.cropper().prepare([0], [View(MILD, 0, 0)], spread)
        texts.extend(reachable_text([images, images[:1], crops]))

    def searching_fit(self, givens):
        texts.extend(reachable_text(givens))
        search(givens[0].unlabelled)
        return fit_together(self, givens)

    def searching_logits(self, state, images, alphas):
        search(images)
        return logits_along(self, state, images, alphas)

    monkeypatch.setattr(LinearProbe, "uses", frozenset({"shots", "val", "unlabelled"}))
    monkeypatch.setattr(LinearProbe, "fit_together", searching_fit)
    monkeypatch.setattr(LinearProbe, "logits_along", searching_logits)
    lab.run(lab.spec([{"method": "lp", **LP}]))
    assert any("Cropper" in text for text in texts)  # the search does go through calls
    assert not [text for text in texts if "birds/images" in text or ".png" in text]


def test_the_order_of_images_to_classify_says_nothing_of_their_classes(lab, monkeypatch):
    handed, logits_along = [], LinearProbe.logits_along

    def noting(self, state, images: Images, alphas):
        handed.append(images.ids().tolist())
        return logits_along(self, state, images, alphas)

    monkeypatch.setattr(LinearProbe, "logits_along", noting)
    lab.run(lab.spec([{"method": "wise-lp-oracle", **LP}]))
    handed.append(lab.given("frolic")[1].unlabelled.ids().tolist())
    assert sorted(map(len, handed)) == [18, 30, 30]  # the validation set, and the test set both ways
    assert all(ids == sorted(ids) for ids in handed)
