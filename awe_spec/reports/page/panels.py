"""A figure's panels as separate pictures, so that a narrow screen stacks them and need not shrink them."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from awe_spec.reports.figures.style import BAND, RC, labelled_lines

_PIXELS_AN_INCH = 112
_INCHES = (2.6, 2.1)  # with its labels, a panel then fits a phone
_DASHES = {"--": "5 2", ":": "1.5 2"}


class Panel(NamedTuple):
    """One chart."""

    subject: str
    svg: Markup
    is_key: bool
    """Whether it is only the scale of the other panels' colours."""


def split_into_panels(figure: Figure, stem: str, method_classes: Mapping[str, str]) -> list[Panel]:
    """Each method's lines get that method's CSS class, by which the page hides them.

    This uses the figure up, so save its files first.
    """
    for each in (*figure.axes, *figure.legends, *figure.texts):
        each.set_visible(False)
    return [_panel(figure, axes, f"{stem}/{place}", method_classes) for place, axes in enumerate(figure.axes)]


def _panel(figure: Figure, axes: Axes, salt: str, method_classes: Mapping[str, str]) -> Panel:
    for artist in (*axes.lines, *axes.collections):
        if name := method_classes.get(str(artist.get_label()).removeprefix(BAND)):
            artist.set_gid(f"class:{name}")
    axes.set_visible(True)
    is_key = axes.get_label() == "<colorbar>"
    across, up = _INCHES / figure.get_size_inches()
    axes.set_position((0.1, 0.1, across, up))  # a key keeps its own proportions
    # The salt keeps the ids of the page's pictures apart. Text stays text, which matplotlib escapes.
    with matplotlib.rc_context(RC | {"svg.hashsalt": salt, "svg.fonttype": "none"}):
        box = axes.get_tightbbox()
        assert box is not None
        inches = box.transformed(figure.dpi_scale_trans.inverted()).padded(0.06)
        figure.savefig(text := io.StringIO(), format="svg", bbox_inches=inches)
    axes.set_visible(False)
    body = text.getvalue().partition("</metadata>")[2].replace('<g id="class:', '<g class="')
    width, height = inches.size
    start = f'<svg viewBox="0 0 {72 * width:.1f} {72 * height:.1f}" width="{_PIXELS_AN_INCH * width:.0f}">'
    return Panel(str(axes.get_label()), Markup(start + body), is_key)


def legend_entries(figure: Figure) -> list[dict[str, Any]]:
    """What the page needs to draw the legend itself, where it can wrap."""
    return [{"label": label} | _swatch(line) for label, line in labelled_lines(figure).items()]


def _swatch(line: Line2D) -> dict[str, Any]:
    marker = MarkerStyle(line.get_marker())
    placed = marker.get_transform() + Affine2D().scale(8, -8).translate(15, 6)
    outlines: list[Any] = marker.get_path().to_polygons(placed, closed_only=False)
    is_hollow = line.get_markerfacecolor() in ("none", "white")
    return {
        "colour": to_hex(line.get_color()),
        "fill": "white" if is_hollow else to_hex(line.get_color()),
        "dashes": _DASHES.get(str(line.get_linestyle()), "none"),
        "marker": " ".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in each) for each in outlines),
    }
