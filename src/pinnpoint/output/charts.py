"""Plots as plain data. The page draws them as SVG, and `solution.plot()` with Matplotlib."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

# Colours that stay apart for colour-blind readers. A ramp is interpolated between its stops.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#555555")
SEQUENTIAL = (
    "#440154",
    "#472d7b",
    "#3b528b",
    "#2c728e",
    "#21918c",
    "#28ae80",
    "#5ec962",
    "#addc30",
    "#fde725",
)
DIVERGING = ("#173f7a", "#3f83c0", "#a3c9e2", "#f7f7f7", "#f4b799", "#d0563f", "#7c0d24")
HEAT = ("#fffaf0", "#fdd9a0", "#f79b52", "#d9482b", "#8c0d3a", "#3a0a33")
INK = "#24292f"
COLUMNS = 3  # of panels
_MOST_ELONGATED = 8.0  # a more slender shape is stretched, or nothing could be seen in it
_MOST_DECADES = 20


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Series:
    label: str
    x: np.ndarray
    y: np.ndarray  # NaN leaves a gap
    colour: str
    dots: bool = False


@dataclass(frozen=True)
class Lines:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    tol: float | None = None  # drawn as a dashed level


@dataclass(frozen=True)
class Map:
    title: str
    x: Axis
    y: Axis
    values: np.ndarray  # (rows up y, columns along x), at the centres of pixels; NaN outside the domain
    scale: Axis  # the values at the ends of the ramp
    ramp: Sequence[str]
    outline: np.ndarray  # (segments, 2 ends, x and y): the boundary and the joints
    aspect: float  # height over width


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    panels: Sequence[Lines | Map]


def aspect_of(x: Axis, y: Axis, true_shape: bool) -> float:
    ratio = (y.high - y.low) / (x.high - x.low) if true_shape else 0.8
    return min(max(ratio, 1 / _MOST_ELONGATED), _MOST_ELONGATED)


def fitted(label: str, arrays: Iterable[np.ndarray], *, log: bool = False, margin: float = 0.05) -> Axis:
    """An axis that shows the finite values, other than a thin spike such as a point source makes."""
    values = np.concatenate([np.empty(0), *(np.ravel(array) for array in arrays)])
    values = values[(np.abs(values) < 1e300) & ((values > 1e-300) if log else True)]
    if not len(values):
        return Axis(label, 0.1 if log else 0.0, 1.0, log)
    low, high = float(values.min()), float(values.max())
    if log:
        top = math.ceil(math.log10(high) + 0.01)
        return Axis(
            label, 10.0 ** max(math.floor(math.log10(low) - 0.01), top - _MOST_DECADES), 10.0**top, True
        )
    rare = len(values) // 1000
    least, most = np.partition(values, [rare, -1 - rare])[[rare, -1 - rare]].tolist()
    if 0 < 10 * (most - least) < high - low:
        low, high = least, most
    size = max(abs(low), abs(high))
    pad = margin * (high - low) if high - low > 1e-12 * size else 1e-3 * size or 1.0
    return Axis(label, low - pad, high + pad)


def shades(ramp: Sequence[str], shares: np.ndarray) -> np.ndarray:
    """(shares, 3) bytes of red, green and blue, from 0 at the ramp's start to 1 at its end."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in ramp])
    places = np.linspace(0, 1, len(stops))
    return np.column_stack([np.interp(shares, places, part) for part in stops.T]).round().astype(np.uint8)


def line_colour(index: int) -> str:
    return LINE_COLOURS[index % len(LINE_COLOURS)]
