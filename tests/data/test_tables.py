"""Labels in a table, downloads as they unzip, and the words for classes."""

import shutil

import pytest

import awe_spec
from awe_spec.core.errors import DataError
from awe_spec.data.class_names import class_words, has_words
from awe_spec.data.listing import list_labelled
from tests.data.test_mistakes import write_parts
from tests.support.stand_ins import CLASSES, write_image

LABELS = {"train/1.png": "cat", "train/2.png": "dog", "train/3.png": "cat"}


@pytest.fixture
def download(tmp_path):
    """As competitions have it: the test images have the same names, and no labels."""
    for seed, part in enumerate(("train", "test")):
        for number in (1, 2, 3):
            write_image(tmp_path / f"{part}/{number}.png", number, seed)
    return tmp_path


def labels_of(place, part="train"):
    listing = list_labelled(place)
    return {path: listing.classes[label] for path, label in listing.parts[part]}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\ntrain/1.png,cat\ntrain/2.png,dog\ntrain/3.png,cat\n",
        "\ufeffClass;File name;\r\ncat;train\\1.png;\r\n dog ;train\\2.png;\r\n;;\r\ncat;train\\3.png;\r\n",
        "My pets,,\n,id,breed\n0,1,cat\n1,2,dog\n2,3,cat\n2,3,cat\n",
        "1.png\tcat\n2.png\tdog\n3.png\tcat\n",
        "Bild,Art\nC:\\me\\train\\1.png,cat\n./train/2.png,dog\n/home/me/train/3.png,cat\ntest/1.png,\n",
    ],
)
def test_tables_as_people_save_them(download, text):
    (download / "labels.csv").write_text(text, encoding="utf-8", newline="")
    assert labels_of(download / "labels.csv") == LABELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n1,cat\n9,dog\n", r"labels\.csv:3: no image '9'"),
        ("id,label\n1,cat\n2,dog\n1.png,dog\n", ":4: line 2 gives train/1.png another label"),
        ("id,cat,dog\n1,1,0\n", ":1: cannot tell which columns"),
        ("id,label\n1,cat\n2,dog, small\n", ":3: has more cells"),
        ("id,label,split\n1,cat,train\n2,dog,later\n", ":3: 'later' is no part"),
        ("id,label\n1,cat\n4,dog\n", ":3: '4' may be train/4.jpg or train/4.png"),
        ("id,label\n1,cat\n2,Cat.\n", ":3: 'Cat.' is spelled 'cat' further up"),
        ("1.png\n", "needs two columns"),
    ],
)
def test_mistakes_in_a_table(download, text, message):
    for name in ("4.jpg", "4.png"):
        write_image(download / "train" / name, 0, 9)
    (download / "labels.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        list_labelled(download / "labels.csv")


def test_paths_may_lead_out_of_the_tables_folder(download):
    (table := download / "test/labels.csv").write_text(
        f"path,label\n../train/1.png,cat\n{download}/train/2.png,dog\n"
    )
    assert labels_of(table) == {"../train/1.png": "cat", "../train/2.png": "dog"}


def test_a_split_column_gives_the_parts(download):
    (download / "all.csv").write_text(
        "id,label,split\ntrain/1,cat,train\ntrain/2,dog,Train\ntest/1,cat,test\n"
    )
    assert labels_of(download / "all.csv", "test") == {"test/1.png": "cat"}


@pytest.mark.parametrize("suffix", ["", "_images"])
def test_a_competition_works_as_it_unzips(download, suffix):
    for part in ("train", "test"):
        (download / part).rename(download / f"{part}{suffix}")
    (download / "train.csv").write_text("id,label\n1,cat\n2,dog\n3,cat\n")
    (download / "sample_submission.csv").write_text("id,label\n1,cat\n2,cat\n3,cat\n")
    assert labels_of(download) == {path.replace("/", f"{suffix}/"): name for path, name in LABELS.items()}


@pytest.mark.parametrize(
    ("train", "test", "unlabelled"),
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"),
        ("training_set", "test_set", "single_prediction"),
        ("train", "val", "test"),
        ("train", "valid", "test/unknown"),
    ],
)
def test_parts_as_downloads_name_them(tmp_path, caplog, train, test, unlabelled):
    write_image(write_parts(tmp_path, [train, test]) / unlabelled / "0.png", 0, 99)
    listing = list_labelled(tmp_path)
    held_out = listing.parts["test"] + listing.parts["val"]
    assert (listing.classes, len(listing.parts["train"]), len(held_out)) == (["cat", "dog"], 4, 4)
    assert held_out[0].path == f"{test}/cat/0.png"
    assert "left out" in caplog.text and unlabelled.partition("/")[0] in caplog.text


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("names.csv", "folder,name\n0,cat\n1,sea lion\n"),
        ("names.csv", "Name;ID\ncat;0.0\nsea lion;1.0\n"),
        ("names.csv", "00,cat\n01,sea lion\n02,unused\n"),
        ("names.json", '{"0": "cat", "1": "sea lion"}'),
    ],
)
def test_names_from_a_file(tmp_path, file, text):
    (path := tmp_path / file).write_text(text)
    assert class_words(["00", "01", "fox"], path) == {"00": "cat", "01": "sea lion", "fox": "fox"}
    with pytest.raises(DataError, match="has no name for the class 7"):
        class_words(["0", "7"], path)


def test_which_names_mean_something():
    assert list(class_words(["n02690373", "n02121808"]).values()) == ["airliner", "domestic cat"]
    assert all(map(has_words, ["ox", "café", "001.Black_footed_Albatross", "Boeing 747"]))
    assert not any(map(has_words, ["12", "c0", "class_3", "n99999999", "猫", "кошка"]))
    assert has_words("猫", any_script=True)


def test_a_spec_takes_a_table_and_class_names(lab):
    def results(**dataset):
        spec = lab.spec(["zero-shot"], datasets=[{"name": "birds"} | dataset])
        return awe_spec.predictions(lab.run(spec).results[0].run_id, lab.workspace), spec

    images, names = sorted(lab.root.glob("birds/images/*/*.png")), sorted(CLASSES)
    rows = (f"{path.parent.name}/{path.name},{names.index(path.parent.name)}\n" for path in images)
    (lab.root / "birds/images/labels.csv").write_text("path,label\n" + "".join(rows))
    (lab.root / "names.csv").write_text("".join(f"{number},{name}\n" for number, name in enumerate(names)))
    by_folders = results(images="birds/images")[0]
    shutil.rmtree(lab.root / "registry")
    with pytest.raises(DataError, match=r"cannot read the class names 0, 1, 2.*`class_names`"):
        results(images="birds/images/labels.csv")
    by_table, spec = results(images="birds/images/labels.csv", class_names="names.csv")
    assert by_table.assign(
        **{key: by_table[key].map(lambda each: names[int(each)]) for key in ("label", "prediction")}
    ).equals(by_folders)
    assert not awe_spec.status(spec, lab.workspace).stale
    (lab.root / "names.csv").write_text("0,owl\n1,toad\n2,wolf\n")
    assert awe_spec.status(spec, lab.workspace).stale
