import json
import shutil
import sys
from collections import Counter

import pytest

import awe_spec
from awe_spec.core.errors import DataError
from awe_spec.data.split_file import read_split_file
from tests.support.lab import BIRDS, LP
from tests.support.stand_ins import write_dataset, write_image


def manifest(lab, name="seed-1"):
    return json.loads((lab.root / f"registry/splits/birds/{name}.json").read_text())


def test_more_shots_or_seeds_never_change_a_draw(lab):
    awe_spec.splits(lab.spec(["lp"], shots=2))
    before = manifest(lab)["shots"]
    awe_spec.splits(lab.spec(["lp"], shots=5, seeds=[1, 2]))
    awe_spec.splits(lab.spec(["lp"], shots=1))
    assert manifest(lab)["shots"][:6] == before
    assert len({row[2] for row in manifest(lab)["shots"]}) == 15
    assert manifest(lab, "seed-2")["shots"] != manifest(lab)["shots"]


def test_runs_use_the_manifest_not_a_fresh_draw(lab):
    awe_spec.splits(lab.spec(["lp"], shots=2))
    document = manifest(lab)
    first, second = document["shots"][0], document["shots"][3]
    first[2:], second[2:] = second[2:], first[2:]
    (lab.root / "registry/splits/birds/seed-1.json").write_text(json.dumps(document))
    assert (
        lab.plan(lab.spec(["lp"], shots=1))
        .cells[0]
        .evaluation.fit.data["shots"]
        .files[0]
        .path.endswith(first[2])
    )


@pytest.mark.parametrize("part", ["train", "val", "test"])
@pytest.mark.parametrize(
    "change", [lambda path: write_image(path, 1, 777), lambda path: path.unlink()], ids=["changed", "missing"]
)
def test_a_changed_or_missing_image_is_named_even_in_a_fresh_clone(lab, part, change):
    spec = lab.spec(["lp"])
    awe_spec.splits(spec)
    path = (
        lab.shot_path(1, 2)
        if part == "train"
        else lab.root / "birds/images/green frog" / ("10.png" if part == "val" else "20.png")
    )
    change(path)
    shutil.rmtree(lab.workspace.cache)
    with pytest.raises(DataError, match=f"{path.parent.name}/{path.name}.*--accept"):
        lab.run(spec)


def test_accepting_a_new_version(lab, cli):
    spec = lab.spec(["lp"], datasets=[{"name": "birds", "images": "birds/images"}])
    assert cli("splits", spec)[0] == 0
    assert [len(manifest(lab, "split")[part]) for part in ("train", "val", "test")] == [36, 15, 21]
    write_image(lab.root / "birds/images/red_fox/new.png", 0, 99)
    status, printed = cli("splits", spec)
    assert (status, "new red_fox/new.png" in printed) == (1, True)
    assert cli("splits", spec, "--accept", "birds")[0] == cli("splits", spec)[0] == 0
    assert manifest(lab, "dataset")["train"]["images"] == 37


def test_short_classes_are_refused_or_recorded(lab):
    split = json.loads((lab.root / "birds/split.json").read_text())
    (lab.root / "birds/split.json").write_text(json.dumps(split | {"train": split["train"][5:]}))
    methods = [{"method": "awe-lp", **LP}]
    with pytest.raises(DataError, match=r"too few training images for 4 shots in red_fox \(3\)"):
        lab.results(methods, shots=4)
    rows = list(lab.results(methods, shots=[2, 4, 8, 16], short_classes="allow").values())
    assert [(row.shortfall, row.carried) for row in rows] == [(0, False), (1, False), (5, False), (29, True)]
    assert (rows[3].checkpoint, rows[3].alpha) == (rows[2].checkpoint, rows[2].alpha)


def test_a_copy_of_a_test_image_among_the_shots_is_refused(lab):
    shutil.copy(lab.root / "birds/images/red_fox/20.png", lab.root / "birds/images/red_fox/00.png")
    with pytest.raises(DataError, match=r"00\.png is the same image as the test image .*20\.png"):
        awe_spec.splits(lab.spec(["lp"], shots=8))
    assert awe_spec.splits(lab.spec(["lp"], shots=8, datasets=[BIRDS | {"allow_duplicates": True}]))


def test_an_oracle_needs_a_validation_split(lab):
    write_dataset(lab.root / "birds", val=0)
    with pytest.raises(DataError, match="wise-lp-oracle needs validation images"):
        lab.results(["wise-lp-oracle"])


def test_a_newer_format_is_refused(lab):
    awe_spec.splits(spec := lab.spec(["lp"]))
    (lab.root / "registry/splits/birds/seed-1.json").write_text(json.dumps(manifest(lab) | {"version": 99}))
    with pytest.raises(DataError, match="Upgrade awe-spec"):
        awe_spec.splits(spec)


def test_the_validation_set_can_be_capped_alone(lab):
    rows = lab.results(
        [{"method": name, **LP} for name in ("lp", "wise-lp-oracle")], max_val_images=6
    ).values()
    assert [(row.eval_images, row.capped) for row in rows] == [(30, False), (30, True)]
    assert len(lab.inputs(lab.root / "study.yaml").datasets["birds"].val) == 6


def test_accepting_keeps_the_draws_of_other_specs(lab):
    awe_spec.splits(lab.spec(["lp"], shots=4, seeds=[1, 2]))
    before = manifest(lab), manifest(lab, "seed-2")
    awe_spec.splits(lab.spec(["lp"], shots=1), accept=["birds"])
    assert (manifest(lab), manifest(lab, "seed-2")) == before


def test_a_short_class_is_held_out_in_proportion(lab):
    split = json.loads((lab.root / "birds/split.json").read_text())
    (lab.root / "birds/split.json").write_text(json.dumps(split | {"train": split["train"][4:]}))
    half = lab.plan(lab.spec(["awe-lp"], shots=8, short_classes="allow")).cells[0].curves["half"]
    assert [
        [each.labels.count(label) for label in range(3)]
        for each in (half.fit.data["shots"], half.target.images)
    ] == [[2, 4, 4]] * 2


def test_ones_own_shifted_set_may_not_hold_the_shots(lab):
    with pytest.raises(DataError, match="is the same image as the test image"):
        awe_spec.splits(
            lab.spec(["lp"], datasets=[BIRDS | {"eval_sets": {"name": "night", "images": "birds/images"}}])
        )


FOLDERS = [{"name": "birds", "images": "birds/images"}]


def places(lab):
    return {row[0]: part for part in ("train", "val", "test") for row in manifest(lab, "split")[part]}


def test_accepting_moves_no_photo_and_keeps_the_shots(lab):
    spec, images = lab.spec(["lp"], shots=4, datasets=FOLDERS), lab.root / "birds/images"
    awe_spec.splits(spec)
    before, shots = places(lab), [row[2] for row in manifest(lab)["shots"]]
    (images / shots[0]).unlink()
    del before[shots[0]]
    for number in range(16):
        write_image(images / f"red_fox/new {number}.png", 0, 500 + number)
        write_image(images / f"auk/{number}.png", 1, 500 + number)
    shutil.copy(images / "red_fox/00.png", images / "red_fox/0 sorts first.png")
    awe_spec.splits(spec, accept=["birds"])
    awe_spec.splits(spec)
    after = places(lab)
    assert before.items() <= after.items()
    assert Counter(part for path, part in after.items() if "fox" in path) == {
        "train": 20,
        "val": 8,
        "test": 12,
    }
    now = [row[2] for row in manifest(lab)["shots"]]
    assert (len(set(now)), set(shots) - set(now)) == (16, {shots[0]})


def test_renaming_a_class_moves_no_photo(lab):
    awe_spec.splits(spec := lab.spec(["lp"], datasets=FOLDERS))
    before = places(lab)
    (lab.root / "birds/images/red_fox").rename(lab.root / "birds/images/a fox")
    awe_spec.splits(spec, accept=["birds"])
    assert places(lab) == {path.replace("red_fox", "a fox"): part for path, part in before.items()}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses such names")
def test_odd_names_open_every_time(lab):
    images = lab.root / "birds/images"
    (images / "red_fox/00.png").rename(images / "red_fox/scans\\one.png")
    (images / "red_fox").rename(images / "cat ")
    (images / "blue jay").rename(images / "note:")
    first, second = (lab.results(["zero-shot"], datasets=FOLDERS) for _ in range(2))
    assert first == second
    assert manifest(lab, "dataset")["classes"] == ["cat ", "green frog", "note:"]
    stored = lab.root / "registry/splits/birds/split.json"
    assert read_split_file(stored, images).parts == read_split_file(stored, images, verbatim=True).parts


def test_a_test_folder_that_was_pinned_as_a_class_is_put_right_by_accepting(lab):
    images = lab.root / "birds/images"
    shutil.copytree(lab.root / "bees/images", images / "zzz")
    awe_spec.splits(spec := lab.spec(["lp"], datasets=FOLDERS))
    (images / "zzz").rename(images / "test")
    for path in lab.root.glob("registry/splits/birds/*.json"):
        path.write_text(path.read_text().replace("zzz", "test"))
    with pytest.raises(DataError, match=r"in another class: test/.*--accept"):
        awe_spec.splits(spec)
    awe_spec.splits(spec, accept=["birds"])
    assert all((part == "test") == path.startswith("test/") for path, part in places(lab).items())


def test_all_copies_of_test_images_are_listed_at_once(lab):
    for number in range(8):
        shutil.copy(*(lab.root / f"birds/images/red_fox/{each:02}.png" for each in (14 + number, number)))
    with pytest.raises(DataError, match=r"8 in all") as raised:
        awe_spec.splits(lab.spec(["lp"], shots=1))
    assert str(raised.value).count("is the same image") == 8
