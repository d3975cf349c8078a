import hashlib
import json
import shutil
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awe_spec.core.errors import DataError
from awe_spec.data.dataset import Entry
from awe_spec.data.draws import draw_shots, draw_split, draw_stratified
from awe_spec.data.own import list_own
from awe_spec.data.text import fill, read_descriptions
from tests.support.stand_ins import write_image

seeded = settings(derandomize=True, max_examples=60, database=None, deadline=None)
sizes = st.lists(st.integers(1, 30), min_size=2, max_size=5)


def entries_of(counts):
    return [
        Entry(f"c{label}/{number}.jpg", label)
        for label, count in enumerate(counts)
        for number in range(count)
    ]


def test_the_draw_is_the_documented_hash_order():
    expected = sorted(
        (f"c0/{number}.jpg" for number in range(20)),
        key=lambda path: hashlib.sha256(f"3:{path}".encode()).hexdigest(),
    )
    assert [entry.path for entry in draw_shots(entries_of([20]), 1, seed=3, depth=4)[0]] == expected[:4]


@seeded
@given(sizes, st.integers(0, 99), st.integers(1, 30), st.randoms(use_true_random=False))
def test_draws_are_nested_and_ignore_listing_order(counts, seed, k, random):
    entries = entries_of(counts)
    deeper = draw_shots(random.sample(entries, len(entries)), len(counts), seed, 2 * k)
    assert draw_shots(entries, len(counts), seed, k) == [group[:k] for group in deeper]


@seeded
@given(sizes)
def test_a_drawn_split_is_a_partition_with_every_class_in_training(counts):
    parts = draw_split(entries_of(counts), len(counts))
    assert sorted(entry for part in parts.values() for entry in part) == sorted(entries_of(counts))
    assert {entry.label for entry in parts["train"]} == set(range(len(counts)))
    assert {entry.label for entry in parts["test"]} == {
        label for label, count in enumerate(counts) if count > 1
    }


@seeded
@given(sizes, st.integers(5, 60))
def test_the_cap_is_stratified_and_nested(counts, limit):
    entries = entries_of(counts)
    chosen = draw_stratified(entries, len(counts), limit)
    assert len(chosen) == min(limit, len(entries))
    assert set(chosen) <= set(draw_stratified(entries, len(counts), limit + 3))
    taken = Counter(entry.label for entry in chosen)
    assert all(
        taken[label] and abs(taken[label] - count * len(chosen) / len(entries)) < len(counts)
        for label, count in enumerate(counts)
    )


def own(lab, split=None, folder="birds/images"):
    return list_own(lab.root / folder, split and lab.root / split, None, lab.workspace.cache)


def test_real_folders(lab):
    images = lab.root / "birds/images"
    for clutter in (
        ".DS_Store",
        "LICENSE.txt",
        "red_fox/Thumbs.db",
        "red_fox/._00.png",
        "__MACOSX/red_fox/x.png",
        ".git/x.png",
    ):
        (images / clutter).parent.mkdir(parents=True, exist_ok=True)
        (images / clutter).write_text("clutter")
    write_image(images / "red_fox/été 2020/IMG 1.JPG", 0, 99)
    shutil.copy(images / "red_fox/00.png", images / "red_fox/copy of 00.png")
    (images / "red_fox/loop").symlink_to(images / "red_fox")
    listing = own(lab)
    paths = [entry.path for part in listing.parts.values() for entry in part]
    assert listing.classes == ["blue jay", "green frog", "red_fox"]
    assert len(paths) == 3 * 24 + 1
    assert "red_fox/été 2020/IMG 1.JPG" in paths


def test_ready_made_split_folders(lab):
    shutil.copytree(lab.root / "birds/images", lab.root / "made/Train")
    shutil.copytree(lab.root / "bees/images", lab.root / "made/test")
    parts = own(lab, folder="made").parts
    assert [{entry.path.split("/")[0] for entry in part} for part in parts.values()] == [
        {"Train"},
        set(),
        {"test"},
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda images: (images / "owl").mkdir(), "owl: this class has no images"),
        (
            lambda images: [shutil.rmtree(images / name) for name in ("red_fox", "blue jay")],
            "found 1 class folders",
        ),
        (
            lambda images: shutil.copy(images / "red_fox/00.png", images / "blue jay/x.png"),
            "same image in two classes",
        ),
        (lambda images: write_image(images / "Red fox/x.png", 0, 99), "have one name"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_unusable_folders(lab, change, message):
    change(lab.root / "birds/images")
    with pytest.raises(DataError, match=message):
        own(lab)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("/", "\\\\").encode(),
        lambda text: text.replace('"train"', '"Train"').replace(", 1,", ', "1",').encode(),
        lambda text: json.dumps({part: rows[::-1] for part, rows in json.loads(text).items()}).encode(),
    ],
)
def test_split_files_as_people_save_them(lab, resave):
    (lab.root / "other.json").write_bytes(resave((lab.root / "birds/split.json").read_text()))
    assert own(lab, "other.json") == own(lab, "birds/split.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("red_fox/01", "red_fox/20", "is in both train row 2 and test row"),
        ("red_fox/01", "../01", "train row 2.*inside it"),
        ('01.png", 0, "red_fox"', '01.png", 0, "fox"', "calls label 0 'fox'"),
        (", 2,", ", 5,", "no image has label 2"),
        (", 2,", ", -2,", r"expected \[path, label, class name\]"),
        ('"val"', '"dev"', "unknown key 'dev'"),
        ('"val"', '"test"', "'test' appears twice"),
        ("]]}", "]],}", "split.json:1: not valid JSON"),
    ],
)
def test_bad_split_files(lab, old, new, message):
    path = lab.root / "birds/split.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        own(lab, "birds/split.json")


def test_class_names_stay_text():
    assert fill(["a {} {y}"], ["{x}", "007", "sea_lion"]) == [
        ["a {x} {y}"],
        ["a 007 {y}"],
        ["a sea lion {y}"],
    ]


def test_descriptions_are_matched_by_name(tmp_path):
    path = tmp_path / "d.json"
    path.write_text('{"Sea Lion": "barks", "cat": ["purrs", ""], "dgo": ["wags"]}')
    assert read_descriptions(path, ["cat", "sea_lion"]) == [["purrs"], ["barks"]]
    with pytest.raises(
        DataError, match=r"no descriptions for dog, eel\. Keys that match no class: dgo, sea lion"
    ):
        read_descriptions(path, ["cat", "dog", "eel"])


def test_a_val_folder_with_no_test_folder_stays_held_out(lab):
    shutil.copytree(lab.root / "birds/images", lab.root / "made/train")
    shutil.copytree(lab.root / "bees/images", lab.root / "made/val")
    parts = own(lab, folder="made").parts
    assert [(len(part), part[0].path.split("/")[0]) for part in parts.values()] == [
        (60, "train"),
        (12, "train"),
        (72, "val"),
    ]
    (lab.root / "made/more/red_fox").mkdir(parents=True)
    with pytest.raises(DataError, match="more: lies beside a ready-made train/ folder"):
        own(lab, folder="made")


def test_a_class_may_be_called_train(lab):
    (lab.root / "birds/images/red_fox").rename(lab.root / "birds/images/train")
    assert "train" in own(lab).classes


def test_accents_are_spelled_one_way_whatever_the_file_system_says(lab):
    images = lab.root / "birds/images"
    composed = (images / "red_fox").rename(images / "caf\u00e9")
    expected = own(lab)
    composed.rename(images / "cafe\u0301")
    assert own(lab) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_named(lab):
    write_image(lab.root / "birds/images/red_fox/caf\udce9.png", 0, 99)
    with pytest.raises(DataError, match="is not UTF-8"):
        own(lab)


@seeded
@given(sizes, st.randoms(use_true_random=False))
def test_a_split_that_grows_keeps_its_places_and_its_proportions(counts, random):
    entries = entries_of(counts)
    earlier = draw_split(random.sample(entries, len(entries) // 2), len(counts))
    placed = {entry.path: part for part, chosen in earlier.items() for entry in chosen}
    grown, fresh = draw_split(entries, len(counts), placed), draw_split(entries, len(counts))
    for part, chosen in grown.items():
        assert set(earlier[part]) <= set(chosen)
        for label in range(len(counts)):
            ours, theirs = (sum(entry.label == label for entry in each) for each in (chosen, fresh[part]))
            assert abs(ours - theirs) <= 1
