"""Filling in the page's template."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from awe_spec.reports.figures.drawing import Drawing
from awe_spec.reports.findings import Finding
from awe_spec.reports.page.classes import class_sections
from awe_spec.reports.page.mistakes import Gallery
from awe_spec.reports.page.panels import legend_entries, split_into_panels
from awe_spec.reports.study import AVERAGES, Study, pair_name, subject
from awe_spec.reports.tables import Table, TableOptions, tables
from awe_spec.results.metrics import METRICS

_FEW_SUBJECTS = 3  # with more, the page opens on the first of them alone


def html_page(
    study: Study,
    options: TableOptions,
    other_tables: Sequence[Table],
    drawings: Sequence[Drawing],
    findings: Iterable[Finding],
    galleries: Iterable[Gallery],
) -> str:
    """The page has the tables of results for every metric, and opens on that of the `options`.

    Whatever belongs to one method, subject or metric has a numbered CSS class, by which the page's one
    script hides it. So no name ever reaches that script, and the page's policy lets no other script run.
    """
    metrics = dict.fromkeys([options.metric, *(name for name in METRICS if name in study.metrics)])
    subjects = dict.fromkeys(map(subject, study.groups().values()))
    method_classes = {name: f"method-{place}" for place, name in enumerate(study.methods)}
    subject_classes = {name: f"subject-{place}" for place, name in enumerate(subjects)}
    by_set = defaultdict(list)
    for row in sorted([*study.rows, *study.stale], key=lambda row: row.label):
        by_set[f"{pair_name((row.dataset, row.eval_set))}, {row.backbone}"].append(row)
    script = _source("page.js")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["method_class"] = lambda name: method_classes.get(name, "")
    return environment.from_string(_source("page.html")).render(
        study=study,
        style=Markup(_source("page.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        method_classes=method_classes,
        subject_classes=subject_classes,
        averages=AVERAGES,
        opens_on_one_subject=len(subjects) > _FEW_SUBJECTS,
        findings=list(findings),
        by_metric=[
            (METRICS[name].title if name in METRICS else name, tables(study, replace(options, metric=name)))
            for name in metrics
        ],
        other_tables=other_tables,
        figures=[
            (each, legend_entries(each.figure), split_into_panels(each.figure, each.stem, method_classes))
            for each in drawings
        ],
        classes=list(class_sections(study.lock)) if study.lock else [],
        galleries=list(galleries),
        rows=by_set,
    )


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
