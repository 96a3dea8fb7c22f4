"""What the pictures share: colours, markers, and users' text kept as text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from skposs._extras import import_extra
from skposs._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers differ as well.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
MARKERS = "os^DvP*"
GREY = "0.35"
# Marks our artists, since matplotlib's own legend drops a label that starts with "_".
LISTED, SERIES = "skposs", "skposs-series"
LEGEND_ROWS = 18


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return ax


def styles(n: int) -> list[tuple[Any, str]]:
    """Return a colour and a marker for each of `n` groups; no colour comes twice."""
    colors: list[Any] = list(COLORS[:n])
    if n > len(COLORS):
        spectrum = import_extra("matplotlib", "plot").colormaps["turbo"]
        colors = [spectrum(place) for place in np.linspace(0.03, 0.97, n)]
    return list(zip(colors, cycle(MARKERS)))


def next_style(ax: Axes) -> tuple[str, str]:
    """Return the colour and marker that follow those of the series already on `ax`."""
    drawn = sum(artist.get_gid() == SERIES for artist in ax.get_children())
    return COLORS[drawn % len(COLORS)], MARKERS[drawn % len(MARKERS)]


def column_title(names: Sequence[Any], position: int) -> str:
    """Return what an axis calls a column."""
    return f"feature {position}" if isinstance(names, range) else str(names[position])


def value_title(value: Any) -> str:
    """Return what a legend calls a label or a value; a frame may have made 1 into 1.0."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def padded(values: Array, margin: float) -> tuple[float, float]:
    """Return the range of the finite values, wider on each side by this share of it."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    pad = margin * (high - low or abs(high) or 1.0)
    return low - pad, high + pad


def finish(ax: Axes, xlabel: str, ylabel: str, *, beside: bool = False) -> Axes:
    """Name the axes and make the legend, which lists each label once."""
    theirs = ax.get_legend_handles_labels()[0]
    ours = [artist for artist in ax.get_children() if artist.get_gid() in (LISTED, SERIES)]
    entries: dict[Any, Any] = {}
    for artist in ours + [artist for artist in theirs if artist not in ours]:
        # Two series may share a name and still differ.
        entries.setdefault(artist if artist.get_gid() == SERIES else artist.get_label(), artist)
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if beside else {}
    handles = list(entries.values())
    columns = -(-len(handles) // LEGEND_ROWS)
    legend = ax.legend(handles, [" "] * len(handles), ncols=columns, **place)
    for text, artist in zip(legend.get_texts(), handles, strict=True):
        text.set(text=artist.get_label(), parse_math=artist not in ours)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    return ax
