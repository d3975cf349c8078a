"""Mean accuracies in the shapes that `dvc metrics` and `dvc plots` read."""

import json
from pathlib import Path
from typing import Any

from awe_spec.core.files import write_json, write_text
from awe_spec.reports.study import Study, pair_name


def write_dvc_files(study: Study, registry: Path) -> list[Path]:
    """Write the metrics and plots files, and return their paths."""
    metrics: dict[str, Any] = {}
    points = []
    for backbone in study.grid.backbones:
        for pair in study.pairs:
            panel = pair_name(pair) + (f" {backbone}" if len(study.grid.backbones) > 1 else "")
            for method in study.methods:
                for k in study.shots or [0]:
                    summary = study.summary(backbone, [pair], method, k)
                    if summary and summary.complete and summary.mean is not None:
                        name = f"{method} k={k}" if study.uses_shots(method) else method
                        metrics.setdefault(panel, {})[name] = round(summary.mean, 2)
                        points.append(
                            {"panel": panel, "method": method, "shots": k, "accuracy": round(summary.mean, 2)}
                        )
    paths = [registry / kind / f"{study.name}.json" for kind in ("metrics", "plots")]
    write_json(paths[0], metrics)
    write_text(paths[1], "[\n" + ",\n".join(map(json.dumps, points)) + "\n]\n")
    return paths
