"""Settings that make any registered method finish in a moment."""

from awe_spec.spec.method_entry import setting_names

_SHORT = {"steps": 3, "epochs": 2, "batch_size": 6, "views": 2, "alpha_step": 0.25, "depth": 2}


def quick(name: str, lab) -> dict:
    (lab.root / "sentences.json").write_text(
        '{"red fox": ["A fox.", "It is red."], "green frog": "A frog.", "Blue_Jay": ["A jay."]}'
    )
    settings = {key: value for key, value in _SHORT.items() if key in setting_names(name)}
    if name == "promptalign":
        settings["starts_from"] = {"dataset": "birds", "shots": 2, "method": quick("maple", lab)}
    return {"method": name} | settings | ({"steps": 30} if name.endswith(("-lp", "-lp-oracle")) else {})
