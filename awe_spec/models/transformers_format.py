"""CLIP and SigLIP as the transformers library stores them, put in open_clip's terms."""

import re
from pathlib import Path
from typing import Any

import torch

from awe_spec.core.errors import ModelError
from awe_spec.core.files import read_json
from awe_spec.core.tensor_files import Tensors

MODEL_CONFIG = "config.json"
WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")

# A configuration file leaves out whatever has transformers' default value.
_BASE = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
_CLIP = _BASE | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_SIGLIP = _BASE | {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}
_CLIP_TEXT = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "clip": {
        "vision_config": _CLIP | {"image_size": 224, "patch_size": 32},
        "text_config": _CLIP | _CLIP_TEXT | {"vocab_size": 49408, "max_position_embeddings": 77},
    },
    "siglip": {
        "vision_config": _SIGLIP | {"image_size": 224, "patch_size": 16},
        "text_config": _SIGLIP | {"vocab_size": 32000, "max_position_embeddings": 64},
    },
}
# By the size of the vocabulary, for a folder that has no tokenizer.json.
_SIGLIP_TOKENIZERS = {250_000: "timm/ViT-B-16-SigLIP-i18n-256", 256_000: "timm/ViT-B-16-SigLIP2"}


def describe_transformers(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's open_clip configuration, and its preprocessing."""
    document = read_json(path := folder / MODEL_CONFIG)
    if (kind := document.get("model_type") if isinstance(document, dict) else None) not in ("clip", "siglip"):
        raise ModelError(
            f"{path}: its model_type is '{kind}'. Of transformers' models, only clip and siglip can be read."
        )
    try:
        vision, text = (
            defaults | (document.get(tower) or {}) | (document.get(f"{tower}_dict") or {})
            for tower, defaults in _DEFAULTS[kind].items()
        )
        if kind == "clip":
            config = _clip(vision, text, document.get("projection_dim", 512))
        else:
            config = _siglip(vision, text)
        return config, _preprocessing(folder, kind)
    except (TypeError, ValueError, ZeroDivisionError) as cause:
        raise ModelError(f"{path}: cannot be used, as {cause}. Choose another model.") from None


def _clip(vision: dict[str, Any], text: dict[str, Any], width: int) -> dict[str, Any]:
    if {vision["hidden_act"], text["hidden_act"]} not in ({"gelu"}, {"quick_gelu"}):
        raise ValueError("both towers must use gelu, or both quick_gelu")
    if text["vocab_size"] != 49408 or {vision["layer_norm_eps"], text["layer_norm_eps"]} != {1e-5}:
        raise ValueError("its vocabulary or layer_norm_eps is not CLIP's")
    heads = {"head_width": vision["hidden_size"] // vision["num_attention_heads"]}
    return {
        "embed_dim": width,
        "quick_gelu": vision["hidden_act"] == "quick_gelu",
        "vision_cfg": _image_shape(vision) | heads | _mlp_ratio(vision),
        "text_cfg": _text_shape(text),
    }


def _siglip(vision: dict[str, Any], text: dict[str, Any]) -> dict[str, Any]:
    if any(each[key] != _SIGLIP[key] for each in (vision, text) for key in ("hidden_act", "layer_norm_eps")):
        raise ValueError("its hidden_act or layer_norm_eps is not SigLIP's")
    sizes = {
        "img_size": vision["image_size"],
        "patch_size": vision["patch_size"],
        "embed_dim": vision["hidden_size"],
        "depth": vision["num_hidden_layers"],
        "num_heads": vision["num_attention_heads"],
    }
    return {
        "embed_dim": vision["hidden_size"],
        "quick_gelu": False,
        "init_logit_bias": -10,
        "custom_text": True,
        "vision_cfg": _image_shape(vision)
        | {
            "timm_model_name": "vit_base_patch16_siglip_224",
            "timm_model_kwargs": sizes | _mlp_ratio(vision) | {"act_layer": "gelu_tanh"},
            "timm_model_pretrained": False,
            "timm_pool": "map",
            "timm_proj": "none",
        },
        "text_cfg": _text_shape(text)
        | {
            "hf_tokenizer_name": _SIGLIP_TOKENIZERS.get(text["vocab_size"], "timm/ViT-B-16-SigLIP"),
            "tokenizer_kwargs": {"clean": "canonicalize"},
            "no_causal_mask": True,
            "proj_bias": True,
            "pool_type": "last",
            "norm_kwargs": {"eps": 1e-6},
            "act_kwargs": {"approximate": "tanh"},
        },
    }


def _image_shape(tower: dict[str, Any]) -> dict[str, Any]:
    shape = {"layers": tower["num_hidden_layers"], "width": tower["hidden_size"]}
    return shape | {key: tower[key] for key in ("image_size", "patch_size")}


def _text_shape(tower: dict[str, Any]) -> dict[str, Any]:
    return _mlp_ratio(tower) | {
        "context_length": tower["max_position_embeddings"],
        "vocab_size": tower["vocab_size"],
        "width": tower["hidden_size"],
        "heads": tower["num_attention_heads"],
        "layers": tower["num_hidden_layers"],
    }


def _mlp_ratio(tower: dict[str, Any]) -> dict[str, float]:
    """The half is added because the width is worked out from the ratio and then rounded down."""
    inner, width = tower["intermediate_size"], tower["hidden_size"]
    return {} if inner == 4 * width else {"mlp_ratio": (inner + 0.5) / width}


def _preprocessing(folder: Path, kind: str) -> dict[str, Any]:
    """A folder that only the model was saved to is taken to use its family's."""
    stated: dict[str, Any] = {}
    for path in filter(Path.is_file, (folder / "preprocessor_config.json", folder / "processor_config.json")):
        document = dict(read_json(path))
        stated |= document.get("image_processor", document)
    usual = [0.5] * 3 if kind == "siglip" else None
    squashes = kind == "siglip" or stated.get("do_center_crop") is False
    return {
        "mean": stated.get("image_mean", usual),
        "std": stated.get("image_std", usual),
        "interpolation": "bilinear" if stated.get("resample") == 2 else "bicubic",
        "resize_mode": "squash" if squashes else "shortest",
    }


# Each is a pattern and what replaces it, applied in order to a tensor's name.
_BLOCKS = {
    r"^text_model\.encoder\.layers": "transformer.resblocks",
    r"^text_model\.embeddings\.token_embedding": "token_embedding",
    r"^text_model\.embeddings\.position_embedding\.weight": "positional_embedding",
    r"^text_model\.final_layer_norm": "ln_final",
    r"(resblocks\.\d+)\.layer_norm": r"\1.ln_",
    r"(resblocks\.\d+)\.self_attn\.qkv\.": r"\1.attn.in_proj_",
    r"(resblocks\.\d+)\.self_attn": r"\1.attn",
    r"(resblocks\.\d+\.mlp)\.fc1": r"\1.c_fc",
    r"(resblocks\.\d+\.mlp)\.fc2": r"\1.c_proj",
}
_CLIP_NAMES = {
    r"^vision_model\.encoder\.layers": "visual.transformer.resblocks",
    r"^vision_model\.embeddings\.class_embedding": "visual.class_embedding",
    r"^vision_model\.embeddings\.patch_embedding": "visual.conv1",
    r"^vision_model\.embeddings\.position_embedding\.weight": "visual.positional_embedding",
    r"^vision_model\.pre_layrnorm": "visual.ln_pre",
    r"^vision_model\.post_layernorm": "visual.ln_post",
    r"^visual_projection\.weight": "visual.proj",
    r"^text_projection\.weight": "text_projection",
} | _BLOCKS
_SIGLIP_NAMES = _BLOCKS | {
    r"^text_model\.head": "text_projection",
    r"^(?!vision_model|logit_)": "text.",
    r"^vision_model\.encoder\.layers": "visual.trunk.blocks",
    r"^vision_model\.embeddings\.patch_embedding": "visual.trunk.patch_embed.proj",
    r"^vision_model\.embeddings\.position_embedding\.weight": "visual.trunk.pos_embed",
    r"^vision_model\.post_layernorm": "visual.trunk.norm",
    r"^vision_model\.head\.probe": "visual.trunk.attn_pool.latent",
    r"^vision_model\.head\.layernorm": "visual.trunk.attn_pool.norm",
    r"^vision_model\.head(\.attention)?": "visual.trunk.attn_pool",
    r"^(visual.*)\.layer_norm": r"\1.norm",
    r"^(visual.*)\.self_attn": r"\1.attn",
    r"^(visual.*)\.out_proj": r"\1.proj",
}


def in_open_clips_terms(saved: Tensors) -> Tensors:
    """The same weights under open_clip's names, with each attention's three input matrices as one."""
    fused = {
        name: each for name, each in saved.items() if not re.search(r"\.[qkv]_proj\.|position_ids", name)
    }
    for name in (name for name in saved if ".q_proj." in name):
        parts = [saved[name.replace(".q_proj.", f".{letter}_proj.")] for letter in "qkv"]
        fused[name.replace(".q_proj.", ".qkv.")] = torch.cat(parts)
    is_siglip, state = "logit_bias" in saved, {}
    for name, tensor in fused.items():
        for pattern, replacement in (_SIGLIP_NAMES if is_siglip else _CLIP_NAMES).items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor.reshape(()) if name.startswith("logit_") else tensor
    if not is_siglip:
        return state | {name: state[name].T.contiguous() for name in ("visual.proj", "text_projection")}
    pool = "visual.trunk.attn_pool"
    for kind in ("weight", "bias"):
        whole = state.pop(f"{pool}.in_proj_{kind}")
        state[f"{pool}.q.{kind}"], state[f"{pool}.kv.{kind}"] = whole.tensor_split([len(whole) // 3])
    return state | {"visual.trunk.pos_embed": state["visual.trunk.pos_embed"][None]}
