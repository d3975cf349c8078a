"""GELU or QuickGELU: every way of naming weights gives the one they were trained with, or is refused."""

import json

import open_clip
import pytest
import torch
from safetensors.torch import save_file

from awe_spec.core.errors import ModelError
from awe_spec.core.hashing import digest, file_digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.models import weights
from awe_spec.models.backbone import Backbone

ROBERTA = "roberta-ViT-B-32/laion2b_s12b_b32k"
OTHER_REFUSALS = ("only as a pickle", "gives one feature", "prepare images")


def needs_quick_gelu(model, tag):
    """As open_clip's users are told to load it: under the model's -quickgelu name if the tag is there."""
    twin = f"{model}-quickgelu"
    name = twin if tag in open_clip.list_pretrained_tags_by_model(twin) else model
    return open_clip.get_model_config(name).get("quick_gelu", False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a tiny weights file, and stands in for every download."""
    (made := tmp_path / "w").mkdir()
    save_file({"ln_final.bias": torch.arange(8.0)}, made / weights.WEIGHTS_FILE)
    monkeypatch.setattr(weights, "fetch_files", lambda *_: made)
    configs = weights.builtin_configs()
    monkeypatch.setattr(weights, "builtin_configs", lambda: configs)  # listed once, for speed
    return made


def find(name, folder, **options):
    return weights.find_weights(name, folder.parent, folder.parent / "notes", **options)


def activation(name, folder):
    """True for QuickGELU, False for GELU, and None if the weights are refused for another reason."""
    try:
        return find(name, folder).config["quick_gelu"]
    except ModelError as error:
        if not any(reason in str(error) for reason in OTHER_REFUSALS):
            raise
        return None


def write_config(path, config):
    path.write_text(json.dumps({"model_cfg": config}))


@pytest.mark.parametrize(
    ("name", "quick"),
    [
        ("ViT-B-32/openai", True),
        ("ViT-B-32-quickgelu/openai", True),
        ("ViT-B-32/laion2b_s34b_b79k", False),
        ("ViT-B-16/dfn2b", True),
        ("ViT-L-14/dfn2b_s39b", False),
        (ROBERTA, True),
        ("xlm-roberta-base-ViT-B-32/laion5b_s13b_b90k", False),
    ],
)
def test_well_known_tags(folder, name, quick):
    assert activation(name, folder) is quick


def test_every_tag(folder):
    found = {pair: activation("/".join(pair), folder) for pair in open_clip.list_pretrained()}
    usable = {pair: quick for pair, quick in found.items() if quick is not None}
    assert len(usable) > 0.8 * len(found)
    assert usable == {pair: needs_quick_gelu(*pair) for pair in usable}


def test_every_tags_weights_as_a_bare_file(folder):
    answered = set()
    for model, tag in open_clip.list_pretrained():
        try:
            quick = activation(f"{model}/w/{weights.WEIGHTS_FILE}", folder)
        except ModelError as error:
            assert f"write {model}-quickgelu" in str(error)
        else:
            assert quick in (None, needs_quick_gelu(model, tag)), (model, tag)
            answered.add(quick)
    assert answered == {None, True, False}


@pytest.mark.parametrize("form", ["{model}/w/" + weights.WEIGHTS_FILE, "local-dir:w"])
def test_every_tags_weights_with_their_configuration(folder, form):
    answered = set()
    for model, tag in open_clip.list_pretrained():
        needed = needs_quick_gelu(model, tag)
        config = open_clip.get_model_config(model) | ({"quick_gelu": True} if needed else {})
        write_config(folder / weights.CONFIG_FILE, config)
        for note in folder.parent.glob("notes/*"):  # writes this close together can share a time stamp
            note.unlink()
        answered.add(quick := activation(form.format(model=model), folder))
        assert quick in (None, needed), (model, tag)
    assert answered >= {True, False}


@pytest.mark.parametrize(("tag", "quick"), [("dfn2b", True), ("laion2b_s34b_b88k", False)])
def test_a_hub_repository_whose_configuration_is_silent(folder, tag, quick):
    write_config(folder / weights.CONFIG_FILE, open_clip.get_model_config("ViT-B-16"))
    repository = open_clip.get_pretrained_cfg("ViT-B-16", tag)["hf_hub"].rstrip("/")
    assert activation(f"hf-hub:{repository}", folder) is quick


def test_converted_weights_are_refused_until_their_activation_is_given(folder):
    path = (folder / weights.WEIGHTS_FILE).rename(folder / "mine.safetensors")
    (folder / "mine.json").write_text('{"epochs": 3}')
    with pytest.raises(ModelError, match=r"dfn2b.*write ViT-B-16-quickgelu.*mine\.json"):
        find("ViT-B-16/w/mine.safetensors", folder)
    quick = find("ViT-B-16-quickgelu/w/mine.safetensors", folder)
    write_config(folder / "mine.json", {"quick_gelu": True})
    assert find("ViT-B-16/w/mine.safetensors", folder).key == quick.key

    write_config(folder / "mine.json", {"quick_gelu": False})
    # Stored results depend on this key, so it is spelled out.
    preprocess = {
        "mean": open_clip.OPENAI_DATASET_MEAN,
        "std": open_clip.OPENAI_DATASET_STD,
        "interpolation": "bicubic",
        "resize_mode": "shortest",
        "fill_color": 0,
    }
    config = open_clip.get_model_config("ViT-B-16") | {"quick_gelu": False}
    assert find("ViT-B-16/w/mine.safetensors", folder).key == digest([config, preprocess, file_digest(path)])
    with pytest.raises(ModelError, match="turns QuickGELU off"):
        find("ViT-B-16-quickgelu/w/mine.safetensors", folder)

    write_config(folder / "mine.json", {"quick_gelu": "false"})
    with pytest.raises(ModelError, match="must be true or false"):
        find("ViT-B-16/w/mine.safetensors", folder)


def test_a_folders_configuration_says_nothing_of_other_files_in_it(folder):
    write_config(folder / weights.CONFIG_FILE, open_clip.get_model_config("ViT-B-16"))
    save_file({"ln_final.bias": torch.ones(8)}, folder / "other.safetensors")
    with pytest.raises(ModelError, match="GELU or QuickGELU"):
        find("ViT-B-16/w/other.safetensors", folder)


def make_notes_old_and_wrong(folder):
    for path in folder.parent.glob("notes/*"):
        noted = read_note(path)
        noted["weights"]["config"]["quick_gelu"] = False
        write_note(path, {key: noted[key] for key in ("weights", "stamps")})


def test_an_earlier_wrong_answer_is_corrected_without_a_download(folder, monkeypatch):
    right = find(ROBERTA, folder)
    make_notes_old_and_wrong(folder)
    monkeypatch.delattr(weights, "fetch_files")
    assert find(ROBERTA, folder, download=False) == right


def test_an_earlier_guess_about_a_bare_file_is_not_trusted(folder):
    name = f"ViT-B-16/w/{weights.WEIGHTS_FILE}"
    write_config(folder / weights.CONFIG_FILE, {})
    find(name, folder)
    (folder / weights.CONFIG_FILE).unlink()
    for path in folder.parent.glob("notes/*"):
        noted = read_note(path)
        del noted["stamps"][str(folder / weights.CONFIG_FILE)]
        write_note(path, noted)
    make_notes_old_and_wrong(folder)
    with pytest.raises(ModelError, match="GELU or QuickGELU"):
        find(name, folder)


@pytest.mark.parametrize("quick", [True, False])
def test_the_loaded_model_has_the_activation_that_was_found(lab, quick):
    config = json.loads((lab.root / "vit" / weights.CONFIG_FILE).read_text())["model_cfg"]
    del config["quick_gelu"]
    write_config(lab.root / "vit" / weights.CONFIG_FILE, config)
    model = Backbone(weights.from_folder(lab.root / "vit", quick), torch.device("cpu"), "fp32").model
    found = {type(module).__name__ for module in model.modules()} & {"GELU", "QuickGELU"}
    assert found == {"QuickGELU" if quick else "GELU"}
