"""Equal work runs once, and a change invalidates exactly what depends on it."""

import shutil

import pytest

import awe_spec
from awe_spec import Selection
from awe_spec.data.images import ImageFile
from awe_spec.methods.few_shot import prolip
from awe_spec.methods.label_free import sus_x
from awe_spec.methods.registry import available
from awe_spec.models.embedder import Embedder
from awe_spec.models.features import FeatureSource
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.store import Store
from awe_spec.spec.method_entry import setting_names
from tests.support.lab import BIRDS, FT, LP, Lab
from tests.support.quick import quick
from tests.support.stand_ins import write_image, write_model

METHODS = [
    "zero-shot",
    *({"method": name, **LP} for name in ("lp", "awe-lp", "wise-lp-oracle")),
    *({"method": name, **FT} for name in ("ft", "awe-ft")),
]
GRID = {"shots": [1, 2, 4], "seeds": [1, 2]}


def test_the_fine_tuning_family_shares_its_trainings(lab):
    family = [{"method": name, **FT} for name in ("ft", "wise-ft-oracle", "awe-ft")]
    assert awe_spec.plan(lab.spec(family, shots=[1, 2, 4, 8])).trainings == {"ft": 4}
    spec = lab.spec(family, shots=8)
    planned = awe_spec.plan(spec)
    assert (planned.trainings, planned.trainings_unshared) == ({"ft": 3}, 5)
    assert not (lab.root / "registry").exists()
    outcome = lab.run(spec)
    assert (outcome.trainings, len({row.checkpoint for row in outcome.results})) == (3, 1)
    assert lab.run(spec).trainings == 0
    assert lab.run(lab.spec(family[:1], name="another", shots=[2, 4])).trainings == 0


def test_an_image_is_decoded_once_for_a_whole_sweep(lab, monkeypatch):
    lab.results([{"method": "ft", **FT}, {"method": "wise-lp-oracle", **LP}])
    decoded, load = [], ImageFile.load

    def counted(file, thumbnail=False):
        decoded.extend([] if thumbnail else [file])
        return load(file)

    monkeypatch.setattr(ImageFile, "load", counted)
    monkeypatch.setattr("awe_spec.runtime.estimate._IMAGES_MEASURED", 0)  # the estimate times a few itself
    lab.results([{"method": "wise-ft-oracle", **FT}])
    assert len(decoded) == len(set(decoded)) >= 18


def test_results_are_byte_identical_warm_cold_and_in_any_order(lab):
    spec = lab.spec(METHODS, **GRID)
    lab.run(spec)
    first = lab.stored()
    lab.run(spec)
    assert lab.stored() == first
    for folder in (".awe-spec", "registry"):
        shutil.rmtree(lab.root / folder)
    for part in (
        Selection(methods=["awe-ft"], seeds=[2]),
        Selection(shots=[4]),
        Selection(seeds=[2]),
        Selection(seeds=[1]),
    ):
        lab.run(spec, only=part)
    assert lab.stored() == first
    shutil.rmtree(lab.root / ".awe-spec")
    lab.run(lab.spec(METHODS[::-1], **GRID))
    assert lab.stored()["study.csv"] == first["study.csv"]


def test_a_cell_does_not_depend_on_the_other_cells(new_lab):
    together = (lab := new_lab("all")).results(METHODS, **GRID)
    for index, method in enumerate(METHODS[1:]):
        (key, alone), *_ = (other := new_lab(f"alone{index}")).results([method], shots=4, seeds=2).items()
        assert alone == together[key]
        assert (
            len(
                {
                    (each.workspace.cache / f"tasks/{alone.checkpoint}.safetensors").read_bytes()
                    for each in (lab, other)
                }
            )
            == 1
        )


def changed_cells(lab, change, methods=METHODS, **spec):
    """Which results get a new run id, and which kinds of task must run again."""
    before = lab.results(METHODS, **GRID)
    change()
    awe_spec.splits(path := lab.spec(methods, **GRID | spec), accept=["birds"])
    to_run = lab.to_run(path)
    return (
        {key for key, row in lab.results(methods, **GRID | spec).items() if row.run_id != before[key].run_id},
        set(before),
        to_run,
    )


def test_a_new_prompt_redoes_everything_but_embeds_no_image(lab, monkeypatch):
    changed, every, _ = changed_cells(
        lab, lambda: monkeypatch.delattr(Embedder, "embed"), datasets=[BIRDS | {"prompts": "a {}"}]
    )
    assert changed == every


def test_new_weights_redo_everything(lab):
    changed, every, to_run = changed_cells(
        lab, lambda: write_model(lab.root / "vit", seed=1, quick_gelu=True)
    )
    assert (changed, to_run["embed text"], to_run["train"]) == (every, 1, 13)


def test_a_setting_redoes_only_its_method(lab):
    changed, every, to_run = changed_cells(
        lab, lambda: None, [*METHODS[:-1], METHODS[-1] | {"weight_decay": 0.2}]
    )
    assert changed == {key for key in every if key[0] == "awe-ft"}
    assert (to_run["embed text"], to_run["train"]) == (0, 6)


def test_a_shot_redoes_only_the_cells_that_hold_it(lab):
    holders = {}

    def change():
        path = lab.shot_path(1, 4)
        for seed in (1, 2):
            holders[seed] = next((rank for rank in range(1, 5) if lab.shot_path(seed, rank) == path), 99)
        write_image(path, 0, 555)

    changed, every, _ = changed_cells(lab, change)
    assert changed == {(method, k, seed) for method, k, seed in every if k and k >= holders[seed]}


@pytest.mark.parametrize(("image", "prefix"), [("20.png", ""), ("10.png", "wise")], ids=["test", "val"])
def test_an_evaluation_image_retrains_nothing(lab, image, prefix):
    changed, every, to_run = changed_cells(
        lab, lambda: write_image(lab.root / "birds/images/red_fox" / image, 0, 555)
    )
    assert (changed, to_run["train"]) == ({key for key in every if key[0].startswith(prefix)}, 0)


def test_moving_the_workspace_or_the_data_invalidates_nothing(new_lab, tmp_path):
    (lab := new_lab("here")).run(lab.spec(METHODS))
    before = lab.stored()
    moved = Lab(lab.root.rename(tmp_path / "there"))
    assert not moved.to_run(moved.root / "study.yaml")
    moved.run(moved.root / "study.yaml")
    assert moved.stored() == before
    elsewhere = (moved.root / "birds").rename(tmp_path / "disk")
    spec = moved.spec(
        METHODS,
        datasets=[BIRDS | {"images": str(elsewhere / "images"), "split": str(elsewhere / "split.json")}],
    )
    assert not moved.to_run(spec)


def test_checkpoints_can_be_turned_off(lab, new_lab):
    spec = lab.spec(METHODS, keep_checkpoints=False, **GRID)
    results = lab.run(spec).results
    stored = {path.stem for path in lab.root.glob(".awe-spec/tasks/*.safetensors")}
    assert not stored & {task.key for task in lab.plan(spec).tasks if task.is_checkpoint}
    assert stored >= {row.evaluation for row in results}
    assert not lab.to_run(spec)
    assert results == list(new_lab("kept").results(METHODS, **GRID).values())
    with pytest.raises(awe_spec.AweSpecError, match="keep_checkpoints"):
        lab.checkpoint(results[0])


def test_plan_counts_a_pulled_bundle_before_it_has_the_weights(lab, monkeypatch):
    monkeypatch.setattr("awe_spec.models.weights.fetch_files", lambda *_: lab.root / "vit")
    lab.run(spec := lab.spec([{"method": "lp", **LP}], backbone="hf-hub:some/model"), bundle=True)
    shutil.rmtree(lab.workspace.cache)
    planned = awe_spec.plan(spec, lab.workspace, device="cpu")
    assert (planned.to_run, planned.missing_weights) == ({}, ["hf-hub:some/model"])
    assert all(str(lab.root) not in path.read_text() for path in lab.workspace.bundles.glob("*/*.json"))


@pytest.mark.parametrize("official", [False, True], ids=["default", "official"])
def test_plan_counts_the_images_that_each_method_embeds(lab, monkeypatch, official):
    """Each starts with no features, and then again with those that a smaller spec left."""
    embedded, embed = [], FeatureSource._run_tower

    def counted(source, items, *options):
        embedded.extend(items)
        return embed(source, items, *options)

    read, features = set(), FeatureSource.features

    def noted(source, files, view=None, projected=True):
        read.update((file.sha256, view, projected) for file in files)
        return features(source, files, view, projected)

    monkeypatch.setattr(FeatureSource, "_run_tower", counted)
    monkeypatch.setattr(FeatureSource, "features", noted)
    monkeypatch.setattr(prolip, "_OFFICIAL_GRID", prolip._OFFICIAL_GRID[:2])
    monkeypatch.setattr(sus_x, "_GRID", [each[:2] for each in sus_x._GRID])
    birds = BIRDS | {"descriptions": "sentences.json", "support": "bees/images"}
    names = [
        name for name, (_, rule) in available().items() if rule is None or name.endswith("prolip-oracle")
    ]
    for name in (each for each in names if not official or "official" in setting_names(each)):
        shutil.rmtree(lab.workspace.cache, ignore_errors=True)
        read.clear()
        for shots, seeds in (([1], [1]), ([1, 2], [1, 2])):
            method = quick(name, lab) | ({"official": True} if official else {})
            spec = lab.spec([method], datasets=[birds], shots=shots, seeds=seeds)
            planned = sum(PendingTasks(lab.plan(spec), Store(lab.workspace)).embeddings.values())
            embedded.clear()
            read_before = len(read)
            lab.run(spec)
            # Declared views are embedded ahead, so it is the reading that shows them to be needed.
            assert len(embedded) == len(read) - read_before == planned, (name, shots)


def test_methods_share_views_and_plan_counts_them_once(lab):
    methods = [{"method": "coop", "epochs": 3}, {"method": "clip-adapter", "epochs": 2}]
    assert awe_spec.plan(lab.spec(methods, shots=[1, 2]), device="cpu").images_to_embed == 3 * 6 + 30


def test_the_disk_is_checked_for_downloads_and_views_before_anything_is_fetched(lab, monkeypatch):
    usage = shutil.disk_usage(lab.root)
    spec = lab.spec(["tpt"], datasets=["eurosat"])
    planned = awe_spec.plan(spec, lab.workspace, device="cpu")
    assert planned.images_to_embed == 64 * 8100 and planned.disk_bytes > 64 * 8100 * 4 * 16
    monkeypatch.setattr("awe_spec.data.catalogue.fetching.fetch", lambda *_: pytest.fail("It downloaded."))
    # Either would fit alone.
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: usage._replace(free=2 * planned.download_bytes + 1000)
    )
    with pytest.raises(awe_spec.AweSpecError, match="of it for downloads"):
        lab.run(spec)
