"""Base-to-new and transfer: which classes a fit sees, and which a model then chooses among."""

import json
from statistics import fmean

import pytest
import torch
import torch.nn.functional as F

import awe_spec
from awe_spec.core.errors import AweSpecError
from tests.support.lab import BIRDS, FT, LP, stock_model
from tests.support.stand_ins import write_image

# Not in alphabetical order: the halves follow the labels.
NAMES = ["zebra", "ant", "mole", "bee", "yak"]
FIVE = {"name": "five", "images": "five", "split": "five.json"}
COOP = {"method": "coop", "epochs": 2}


def write_five(lab, new_seed=0, names=NAMES):
    split = {"train": [], "val": [], "test": []}
    for label, name in enumerate(names):
        for number, part in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 6):
            split[part].append([f"{label}/{number}.png", label, name])
            write_image(
                lab.root / "five" / split[part][-1][0], label, 5000 + number + 100 * new_seed * (label > 2)
            )
    (lab.root / "five.json").write_text(json.dumps(split))
    return split


def run_halves(lab, methods, **protocol):
    spec = lab.spec(methods, datasets=[FIVE], classes="base-to-new", **protocol)
    return spec, {(row.method, row.eval_set): row for row in lab.run(spec).results}


@torch.no_grad()
def test_zero_shot_chooses_within_each_half(lab):
    import open_clip

    test, (model, pixels) = write_five(lab)["test"], stock_model(lab.root / "vit")
    _, rows = run_halves(lab, ["zero-shot"])
    for half, labels in (("base", [0, 1, 2]), ("new", [3, 4])):
        own = [row for row in test if row[1] in labels]
        texts = F.normalize(
            model.encode_text(open_clip.tokenize([f"a photo of a {NAMES[i]}." for i in labels]))
        )
        guesses = (model.encode_image(pixels([lab.root / "five" / row[0] for row in own])) @ texts.T).argmax(
            -1
        )
        table = awe_spec.predictions(rows["zero-shot", f"five/{half}"].run_id).set_index("path")
        assert [table.prediction[str(lab.root / "five" / row[0])] for row in own] == [
            NAMES[labels[i]] for i in guesses
        ]
        assert len(table) == len(own)


def test_nothing_of_the_new_classes_reaches_a_fit(new_lab):
    methods, found = [COOP, {"method": "wise-ft-oracle", **FT}, {"method": "awe-lp", **LP}], []
    for name, seed, names in (("one", 0, NAMES), ("two", 1, [*NAMES[:3], "owl", "eel"])):
        write_five(lab := new_lab(name), seed, names)
        found.append(run_halves(lab, methods)[1])
    for (method, eval_set), row in found[0].items():
        other = found[1][method, eval_set]
        assert (row.checkpoint, row.alpha) == (other.checkpoint, other.alpha)
        assert (row.run_id == other.run_id) == (eval_set == "five/base")


def test_one_training_serves_both_halves_and_tied_methods_have_no_new_cell(lab, cli):
    write_five(lab)
    methods = [
        "zero-shot",
        COOP,
        {"method": "lp", **LP},
        {"method": "constant-ft", "alpha": 0, **FT},
        "frolic",
    ]
    spec, rows = run_halves(lab, methods)
    assert rows["coop", "five/base"].checkpoint == rows["coop", "five/new"].checkpoint
    assert ("lp", "five/base") in rows and ("lp", "five/new") not in rows
    assert rows["constant-ft", "five/new"].predictions == rows["zero-shot", "five/new"].predictions
    assert rows["frolic", "five/base"].checkpoint != rows["frolic", "five/new"].checkpoint
    assert "n/a on other classes: lp." in cli("plan", spec)[1]
    assert lab.checkpoint(rows["coop", "five/new"]).classes == NAMES[:3]
    assert [each.matches for each in awe_spec.verify(spec, device="cpu")] == [True] * 9
    before = lab.stored()
    lab.run(spec, only=awe_spec.Selection(methods=["coop"]))
    assert lab.stored() == before


def test_the_report_takes_the_harmonic_mean_after_averaging(lab):
    write_five(lab)
    spec = lab.spec(
        ["zero-shot", COOP, {"method": "wise-lp-oracle", **LP}],
        datasets=[FIVE, FIVE | {"name": "again", "prompts": "a drawing of a {}"}],
        classes="base-to-new",
        seeds=[1, 2],
    )
    rows = lab.run(spec).results
    table = awe_spec.report(spec).tables[0]
    assert table.title.startswith("Average of 2 datasets") and table.columns == ["Base", "New", "HM"]
    shown = {line.method: line.entries for line in table.lines}
    for method in ("zero-shot", "coop"):
        base, new = (
            fmean(row.accuracy for row in rows if row.method == method and row.eval_set.endswith(half))
            for half in ("base", "new")
        )
        assert base != new
        assert [entry.numbers["mean"] for entry in shown[method]] == pytest.approx(
            [base, new, 2 * base * new / (base + new)], abs=1e-4
        )
    assert [entry.text for entry in shown["wise-lp-oracle"][1:]] == ["n/a", "n/a"]
    assert len(awe_spec.compare(spec, ["coop", "zero-shot"]).differences) == 5


def test_a_model_is_scored_on_another_dataset_by_that_ones_names_and_prompts(lab):
    write_five(lab)
    target = FIVE | {"prompts": "a drawing of a {}"}
    methods = ["zero-shot", {"method": "clip-adapter", "epochs": 9, "lr": 0.5}, {"method": "lp", **LP}]
    spec = lab.spec(methods, datasets=[BIRDS | {"transfer_to": "five"}, target])
    rows = {row.label[1:4]: row for row in lab.run(spec).results}
    assert ("birds", "five", "lp") not in rows and ("five", "five", "lp") in rows
    assert rows["birds", "five", "zero-shot"].predictions == rows["five", "five", "zero-shot"].predictions
    moved = rows["birds", "five", "clip-adapter"]
    assert moved.checkpoint == rows["birds", "birds", "clip-adapter"].checkpoint
    table, model = (
        awe_spec.predictions(moved.run_id),
        lab.checkpoint(moved).for_classes(NAMES, [target["prompts"]]),
    )
    assert model.probabilities(table.path).amax(-1).tolist() == pytest.approx(
        list(table.confidence), abs=1e-4
    )
    lab.run(spec, only=awe_spec.Selection(datasets=["birds"]))
    assert len(awe_spec.status(spec).current) == len(rows)


@pytest.mark.parametrize(
    ("dataset", "protocol", "message"),
    [
        (BIRDS, {"classes": "base-to-new"}, "birds/new with fewer than two classes"),
        (BIRDS, {"classes": "base2new"}, "Did you mean 'base-to-new'"),
        (BIRDS | {"transfer_to": ["birds"]}, {}, "already names this dataset"),
        (
            BIRDS | {"transfer_to": [{"name": "copy", "images": "birds/images"}]},
            {},
            "same image as the test image",
        ),
        (
            BIRDS | {"eval_sets": [{"name": "b", "images": "bees/images"}]},
            {"classes": "base-to-new"},
            "of their own",
        ),
    ],
)
def test_mistakes(lab, dataset, protocol, message):
    with pytest.raises(AweSpecError, match=message):
        lab.run(lab.spec([COOP], datasets=[dataset], **protocol))


def test_alpha_is_not_borrowed_from_a_transfer_target(lab):
    write_five(lab)
    spec = lab.spec([{"method": "awe-ft", **FT}], datasets=[BIRDS | {"transfer_to": "five"}, FIVE], shots=1)
    rows = {row.label[1:3]: row for row in lab.run(spec).results}
    assert (rows["birds", "five"].alpha_source, rows["five", "five"].borrowed_from) == ("prior", ["birds"])
    assert awe_spec.verify(rows["birds", "five"].run_id, device="cpu")[0].matches
    assert len(awe_spec.predictions(rows["birds", "five"].run_id)) == 30
