"""Tables as text: for the terminal, Markdown, LaTeX, CSV and JSON. Names always stay plain text."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import SEPARATING_LINE, tabulate

from awe_spec.reports.tables import Entry, Table
from awe_spec.results.rows import csv_text

_LATEX = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # A row that starts with [ or * would be read as an option of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
    "¶": r"$^\P$",
}


def _grid(table: Table, escape: Callable[[str], str], best: str, second: str, rule: Any) -> list[Any]:
    """The header and rows, with `rule` above the oracles. `best` and `second` wrap a cell at %s."""

    def cell(entry: Entry) -> str:
        return ("%s", best, second)[entry.rank] % escape(entry.text)

    rows: list[Any] = [[escape(text) for text in ("Method", "Labels", *table.columns)]]
    for above, line in zip([None, *table.lines], table.lines, strict=False):
        if rule and line.oracle and above and not above.oracle:
            rows.append(rule)
        rows.append([escape(line.method), escape(line.labels), *map(cell, line.entries)])
    return rows


def terminal(tables: Sequence[Table], styled: bool = False) -> str:
    """The tables as plain text, with their notes once at the end."""
    styles = ("\x1b[1m%s\x1b[0m", "\x1b[4m%s\x1b[0m") if styled else ("%s", "%s")
    parts = []
    for table in tables:
        header, *rows = _grid(table, str, *styles, SEPARATING_LINE)
        parts.append(f"{table.title}\n{tabulate(rows, header, disable_numparse=True)}\n")
    return "\n".join([*parts, *dict.fromkeys(note for table in tables for note in table.notes)])


def markdown(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)

    parts = []
    for table in tables:
        header, *rows = _grid(table, escape, "**%s**", "<ins>%s</ins>", ["*Ranked apart*"])
        body = tabulate(rows, header, tablefmt="github", disable_numparse=True)
        parts.append(f"### {escape(table.title)}\n\n{body}\n\n{escape(' '.join(table.notes))}\n")
    return "\n".join(parts)


def latex(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    parts = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}."]
    uses: Counter[str] = Counter()
    for table in tables:
        label = "-".join(re.findall(r"[a-z0-9]+", (table.name or table.title).lower()))
        uses[label] += 1
        header, *rows = (
            row if isinstance(row, str) else " & ".join(row) + r" \\"
            for row in _grid(table, escape, r"\textbf{%s}", r"\underline{%s}", r"\midrule")
        )
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape(f'{table.title.removesuffix(".")}. ' + ' '.join(table.notes))}}}",
            rf"\label{{tab:{label}{f':{uses[label]}' if uses[label] > 1 else ''}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{ll{'c' * len(table.columns)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _records(tables: Sequence[Table]) -> list[dict[str, Any]]:
    return [
        {
            "table": table.title,
            "method": line.method,
            "labels": line.labels,
            "row": number,
            "column": column,
            **entry.numbers,
        }
        for table in tables
        for number, line in enumerate(table.lines, 1)
        for column, entry in zip(table.columns, line.entries, strict=True)
        if entry.numbers
    ]


def csv(tables: Sequence[Table]) -> str:
    records = _records(tables)
    keys = list(dict.fromkeys(key for record in records for key in record))
    return csv_text([keys, *([record.get(key) for key in keys] for record in records)])


def as_json(tables: Sequence[Table]) -> str:
    return json.dumps(_records(tables), indent=1, ensure_ascii=False) + "\n"


BY_SUFFIX: dict[str, Callable[[Sequence[Table]], str]] = {
    "md": markdown,
    "tex": latex,
    "csv": csv,
    "json": as_json,
}
