"""Someone else's shots."""

import json
import shutil

import pytest

import awe_spec
from awe_spec.core.errors import AweSpecError
from tests.support.lab import BIRDS, LP


def chosen(lab, k, start=0, part="train"):
    rows = json.loads((lab.root / "birds/split.json").read_text())[part]
    return [
        path for label in range(3) for path in [row[0] for row in rows if row[1] == label][start : start + k]
    ]


def listed(lab, pattern, methods=("lp",), **protocol):
    entries = [{"method": name, **LP} for name in methods]
    return lab.spec(entries, datasets=[BIRDS | {"shot_lists": pattern}], **protocol)


FORMS = {
    "plain.txt": lambda paths: "\n".join(paths).encode(),
    "windows.txt": lambda paths: "\r\n".join("C:\\my data\\" + p.replace("/", "\\") for p in paths).encode(
        "utf-16"
    ),
    "bare.csv": lambda paths: "".join(f"{path},x\n" for path in paths).encode(),
    "excel.csv": lambda paths: ("Label;Path\r\n" + "".join(f"x;{p}\r\n" for p in paths) + ";\r\n").encode(
        "utf-8-sig"
    ),
    "list.json": lambda paths: json.dumps(paths).encode(),
    "indices.json": lambda paths: json.dumps(
        {"train": {"data": [{"impath": f"./data/birds/{path}", "label": 0} for path in paths]}, "val": {}}
    ).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_listed_images(lab, name):
    (lab.root / name).write_bytes(FORMS[name](paths := chosen(lab, 2, 3)))
    shots = lab.inputs(listed(lab, name)).datasets["birds"].shots(1, 2)
    assert sorted(str(file.path) for file in shots.files) == sorted(
        str(lab.root / "birds/images" / p) for p in paths
    )
    assert shots.labels == [0, 1, 2] * 2


def test_lists_need_not_be_nested_and_are_pinned(lab):
    for k, start in ((2, 0), (4, 2)):
        (lab.root / f"{k}-1.txt").write_text("\n".join(chosen(lab, k, start)))
    lab.run(lab.spec([{"method": "lp", **LP}], name="own-draws", shots=[2, 4]))
    spec = listed(lab, "{shots}-{seed}.txt", ["lp", "awe-lp"], shots=[2, 4])
    lab.run(spec)
    two, four = (set(lab.inputs(spec).datasets["birds"].shots(1, k).files) for k in (2, 4))
    assert not two & four
    assert all(each.matches for each in awe_spec.verify(spec, device="cpu"))
    (lab.root / "2-1.txt").write_text("\n".join(chosen(lab, 2, 1)))
    with pytest.raises(AweSpecError, match=r"2-1\.txt lists other images"):
        lab.run(spec)
    awe_spec.splits(spec, lab.workspace, accept=["birds"])
    assert {row.shots for row in awe_spec.status(spec).stale} == {2}
    lab.run(spec)
    shutil.rmtree(lab.root / "birds/images")
    assert len(awe_spec.status(spec).current) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lab, paths: paths[1:], r"needs 2 images of each class, unlike \w+ \(1\)"),
        (lambda lab, paths: [*paths, paths[0]], r"l\.txt:7: .* is listed twice"),
        (lambda lab, paths: [*paths[1:], chosen(lab, 1, part="test")[0]], "is a test image"),
        (lambda lab, paths: ["nowhere.png"], r"l\.txt:1: the dataset has no image"),
    ],
)
def test_mistakes(lab, change, message):
    (lab.root / "l.txt").write_text("\n".join(change(lab, chosen(lab, 2))))
    with pytest.raises(AweSpecError, match=message):
        lab.run(listed(lab, "l.txt"))
    with pytest.raises(AweSpecError, match="a list of its own"):
        lab.run(listed(lab, "l.txt", seeds=[1, 2]))
