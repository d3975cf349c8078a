import json
import shutil
from pathlib import Path

import pytest
import torch

import awe_spec
from awe_spec.core.errors import DataError, SpecError
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.layouts import departures, list_catalogued
from tests.support.data_root import SYNSETS, fill, write_data_root
from tests.support.lab import BIRDS, LP
from tests.support.stand_ins import write_image

SPECS = sorted(Path(__file__).parents[2].glob("specs/*.yaml"))
SHIFTED = ["imagenet_v2", "imagenet_sketch", "imagenet_a", "imagenet_r", "objectnet"]


def files_of(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*")}


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_every_shipped_spec_runs_on_stand_ins(lab, stand_in_root, path):
    if (full := awe_spec.load_spec(path)).protocol.classes != "all":  # each half needs two classes
        stand_in_root = write_data_root(lab.root / "four-classes", 4)
    before = files_of(stand_in_root)
    assert path.read_text().startswith(f"# awe-spec run specs/{path.name}")
    keys = {key for entry in full.entries for key in entry.settings}
    short = {"steps": 2, "epochs": 1, "views": 2, "alpha_step": 0.5, "depth": 2}
    backbones = ", ".join(
        sorted(
            {
                f"'local-dir:{lab.root / ('resnet' if name.startswith('RN') else 'vit')}'"
                for name in full.backbones
            }
        )
    )
    overrides = [
        f"backbones=[{backbones}]",
        "protocol.seeds=1",
        "protocol.short_classes=allow",
        "protocol.max_eval_images=10",
        "protocol.max_val_images=10",
    ]
    overrides += [f"methods.*.{key}={value}" for key, value in short.items() if key in keys]
    source = "{dataset: imagenet, shots: 2, method: {method: maple, depth: 2, epochs: 1}}"
    overrides += [f"methods.{entry.name}.starts_from={source}" for entry in full.entries if entry.starts_from]
    if path.stem in ("few-shot", "test-time"):  # other specs have the same datasets, with fewer methods
        overrides += ["datasets=eurosat", "protocol.shots=2"]
        full = awe_spec.load_spec(path, overrides)
    if any(entry.class_text != "prompts" for entry in full.entries):
        names = {
            name
            for each in full.datasets
            for name in list_catalogued(
                catalogue()[each.name], awe_spec.Workspace(data=stand_in_root)
            ).classes
        }
        (lab.root / "sentences.json").write_text(json.dumps({name: [f"It is a {name}."] for name in names}))
        overrides.append(f"datasets.*.descriptions={lab.root / 'sentences.json'}")
    # The largest number of shots needs the smaller trainings too, and is carried forward.
    only = awe_spec.Selection(
        shots=[max(full.protocol.shots)] if full.shots_from(full.datasets[0].name) else []
    )
    lab.workspace = awe_spec.Workspace(lab.root, stand_in_root)
    results = lab.run(
        awe_spec.load_spec(path, overrides),
        only=only if path.stem != "table4" else awe_spec.Selection(shots=[1, 128]),
    ).results
    assert {(row.eval_set.partition("/")[0], row.method) for row in results} == {
        (each.name, entry.name) for each in full.sets_of(full.datasets, []) for entry in full.entries
    }
    assert awe_spec.report(lab.workspace.results / f"{full.name}.csv", kinds=["md"]).tables
    assert files_of(stand_in_root) == before


def test_table4_is_planned_with_no_data(lab, cli):
    status, printed = cli("plan", SPECS[0].with_name("table4.yaml"))
    assert status == 0
    assert "5,236 cells" in printed and "imagenet by hand" in printed
    assert not (lab.root / "registry").exists() and not (lab.root / "data").exists()


def test_imagenets_validation_images_come_from_its_training_folder(tmp_path):
    for label, synset in enumerate(SYNSETS[:2]):
        fill(tmp_path / "imagenet/images/train" / synset, label, 60, ".JPEG")
        fill(tmp_path / "imagenet/images/val" / synset, label, 3, ".JPEG")
    listing = list_catalogued(catalogue()["imagenet"], awe_spec.Workspace(tmp_path, tmp_path))
    assert listing.classes == ["great white shark", "brambling"]
    folders = {
        part: (len(entries), {entry.path.split("/")[0] for entry in entries})
        for part, entries in listing.parts.items()
    }
    assert folders == {"train": (68, {"train"}), "val": (52, {"train"}), "test": (6, {"val"})}
    assert not set(listing.parts["train"]) & set(listing.parts["val"])


def test_shifted_sets_are_scored_on_their_own_classes(lab, stand_in_root):
    lab.workspace = awe_spec.Workspace(lab.root, stand_in_root)
    spec = lab.spec([{"method": "lp", **LP}], datasets=[{"name": "imagenet", "eval_sets": SHIFTED}])
    cells = {cell.eval_set.name: cell for cell in lab.plan(spec).cells}
    every, some = [[0], [1], [2]], [[1], [2]]
    assert [cells[name].evaluation.target.columns for name in SHIFTED] == [
        every,
        every,
        some,
        some,
        [[2, 0], [1]],
    ]
    for row in lab.run(spec).results:
        images, columns = (
            cells[row.eval_set].eval_set.test,
            cells[row.eval_set].evaluation.target.columns or every,
        )
        probabilities = lab.checkpoint(row).probabilities([file.path for file in images.files])
        guesses = torch.stack([probabilities[:, own].amax(1) for own in columns]).argmax(0)
        assert row.accuracy == pytest.approx(
            100 * (guesses == torch.tensor(images.labels)).float().mean().item(), abs=1e-3
        )


def test_ones_own_shifted_set_is_matched_by_class_name(lab):
    shutil.rmtree(lab.root / "bees/images/green frog")
    datasets = [BIRDS | {"eval_sets": {"name": "night", "images": "bees/images"}}]
    assert lab.plan(lab.spec(["zero-shot"], datasets=datasets)).cells[1].evaluation.target.columns == [
        [2],
        [0],
    ]
    write_image(lab.root / "bees/images/owl/1.png", 0, 0)
    awe_spec.splits(lab.root / "study.yaml", accept=["night"])
    with pytest.raises(DataError, match="night has classes that birds does not: owl"):
        lab.plan(lab.root / "study.yaml")


def test_a_test_only_dataset_has_no_shots(lab):
    with pytest.raises(SpecError, match="imagenet_a has only test images"):
        awe_spec.load_spec(lab.spec(["lp"], datasets=["imagenet_a"]))


def test_max_shots_carries_forward(lab):
    small, large = lab.results(
        [{"method": "awe-lp", **LP}], shots=[4, 8], datasets=[BIRDS | {"max_shots": 4}]
    ).values()
    assert (small.carried, large.carried, large.predictions, large.alpha) == (
        False,
        True,
        small.predictions,
        small.alpha,
    )


def test_check_finds_missing_corrupt_and_miscounted_files(lab, stand_in_root, cli):
    shutil.copytree(stand_in_root / "dtd", lab.root / "data/dtd")
    gone, broken, *_ = sorted(lab.root.glob("data/dtd/images/*/*"))
    gone.unlink()
    broken.write_bytes(b"x")
    status, printed = cli("data", "check")
    assert status == 1
    for problem in (
        f"{gone}: missing",
        f"{broken}: not a readable",
        "12 train images where 2,820",
        "is not the published split",
        "digits: ok",
    ):
        assert problem in printed
    statuses = {each.entry.name: each.status for each in awe_spec.list_datasets()}
    assert [statuses[name] for name in ("dtd", "eurosat", "imagenet")] == [
        "present",
        "downloadable",
        "by hand",
    ]
    assert "Helber" in cli("data", "list")[1]


def test_results_on_an_unpublished_split_say_so(lab, stand_in_root):
    lab.workspace = awe_spec.Workspace(lab.root, stand_in_root)
    lab.run(spec := lab.spec(["zero-shot"], datasets=["dtd"]))
    assert "dtd is not the published version" in " ".join(awe_spec.report(spec, kinds=["md"]).tables[0].notes)


TABLE_1 = {
    "caltech101": (100, 4128, 1649, 2465),
    "oxford_pets": (37, 2944, 736, 3669),
    "stanford_cars": (196, 6509, 1635, 8041),
    "flowers102": (102, 4093, 1633, 2463),
    "dtd": (47, 2820, 1128, 1692),
    "eurosat": (10, 13500, 5400, 8100),
    "ucf101": (101, 7639, 1898, 3783),
}


@pytest.mark.real_data
@pytest.mark.parametrize("name", TABLE_1)
def test_the_real_split_files_give_the_papers_counts(name, data_root, tmp_path):
    entry, workspace = catalogue()[name], awe_spec.Workspace(tmp_path, tmp_path)
    if not (copies := list(data_root.glob(f"*/{entry.split}"))):
        pytest.skip(f"the data root has no {entry.split}")
    (tmp_path / entry.folder).mkdir()
    shutil.copy(copies[0], tmp_path / entry.folder)
    listing = list_catalogued(entry, workspace)
    assert (len(listing.classes), *map(len, listing.parts.values())) == TABLE_1[name]
    assert departures(entry, listing, workspace) == []
