"""A drawing of the geometry with its names, to check before training."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pinnpoint.errors import ProblemError
from pinnpoint.output.charts import line_colour
from pinnpoint.output.figures import literal
from pinnpoint.output.planes import Plane, axis_of, rasterise
from pinnpoint.problem import Problem, System
from pinnpoint.problem.conditions import describe_patch

_FILLS = ("#e6ebf1", "#fdebd0", "#dcf0dc", "#eedff3", "#fbe0e0", "#d9f0f3", "#f3f0cf")
_RIM_POINTS, _PIXELS = 4000, 200_000
_MOST_NAMES = 24


def geometry_figure(problem: Problem) -> Figure:
    system = problem.system
    if not 1 <= len(system.space) <= 3:
        raise ProblemError(
            f"a drawing needs 1 to 3 space coordinates, and this problem has {len(system.space)}."
        )
    figure = Figure(figsize=(9, 2.5 if len(system.space) == 1 else 6), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d" if len(system.space) == 3 else None)
    fills = [_FILLS[index % len(_FILLS)] for index in range(len(system.geometry.pieces))]
    handles = {1: _interval, 2: _area, 3: _solid}[len(system.space)](axes, problem, fills)
    handles = [*_boundary(axes, system), *handles]
    axes.set(**{f"{axis}label": literal(name) for axis, name in zip("xyz", system.space, strict=False)})
    scale = 1 if len(system.space) == 1 else 3
    figure.legend(handles=handles[:_MOST_NAMES], loc="outside right center", markerscale=scale, frameon=False)
    return figure


def _piece_names(system: System) -> list[str]:
    pieces = system.geometry.pieces
    return [
        literal(" & ".join(sorted(piece.regions)) or (f"piece {index}" if len(pieces) > 1 else "domain"))
        for index, piece in enumerate(pieces)
    ]


def _swatches(system: System, fills: list[str]) -> list[Any]:
    return [
        Patch(facecolor=fill, edgecolor="#8c959f", label=name)
        for name, fill in zip(_piece_names(system), fills, strict=True)
    ]


def _interval(axes: Any, problem: Problem, fills: list[str]) -> list[Any]:
    x = np.linspace(*problem.bounds[problem.system.space[0]], 2000)
    _fill(axes, problem.system.geometry.locate(x[:, None])[None], (x[0], x[-1], -1, 1), fills)
    axes.set(yticks=[], ylim=(-4, 4))
    return _swatches(problem.system, fills)


def _area(axes: Any, problem: Problem, fills: list[str]) -> list[Any]:
    system = problem.system
    x, y = (axis_of(problem, name) for name in system.space)
    plane = Plane(x, y, ((system.coordinates[-1], system.span[0]),) if system.span else ())
    raster = rasterise(problem, plane, _PIXELS)
    _fill(axes, raster.piece, (x.low, x.high, y.low, y.high), fills)
    axes.add_collection(LineCollection(list(raster.outline), colors="#8c959f", linewidths=1))
    axes.set_box_aspect(plane.aspect)
    return _swatches(system, fills)


def _fill(axes: Any, piece: np.ndarray, extent: tuple[float, ...], fills: list[str]) -> None:
    image, colours = np.where(piece < 0, np.nan, piece), ListedColormap(fills)
    axes.imshow(
        image,
        colours,
        vmin=-0.5,
        vmax=len(fills) - 0.5,
        extent=extent,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    axes.use_sticky_edges = False
    axes.margins(0.04)


def _solid(axes: Any, problem: Problem, fills: list[str]) -> list[Any]:
    """Surfaces are dotted, so that holes and joints show through."""
    system, geometry = problem.system, problem.system.geometry
    sides = np.ptp(geometry.bounds, axis=0)
    axes.set_box_aspect(np.maximum(sides, sides.max() / 8), zoom=0.9)
    axes.locator_params(nbins=4)
    if len(geometry.pieces) == 1:
        return []
    for name, piece in zip(_piece_names(system), geometry.pieces, strict=True):
        axes.text(
            *piece.point,
            name,
            ha="center",
            zorder=100,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0},
        )
    joints = geometry.sample_joints(_RIM_POINTS // 2, np.random.default_rng(0)).points
    return axes.plot(*joints.T, ".", color="#24292f", markersize=1.5, label="joints")


def _boundary(axes: Any, system: System) -> list[Any]:
    """A colour for each name, or for each face that has none."""
    patches, groups = system.geometry.patches, dict[str, list[int]]()
    for index, patch in enumerate(patches):
        named = f"on {', '.join(sorted(patch.names))}" if patch.names else ""
        label = named or (describe_patch(system, index) if patch.plane else "boundary with no name")
        groups.setdefault(label, []).append(index)
    surface = system.geometry.sample_boundary(
        range(len(patches)), _RIM_POINTS * (len(system.space) - 1 or 1), np.random.default_rng(0)
    )
    handles = []
    for index, (label, members) in enumerate(groups.items()):
        points = surface.points[np.isin(surface.across, members)]
        columns = [points[:, 0], np.zeros(len(points))] if len(system.space) == 1 else points.T
        size = {1: 8, 2: 2.6, 3: 1.8}[len(system.space)]
        handles += axes.plot(
            *columns,
            "os^D"[index // 8 % 4],
            color=line_colour(index),
            markersize=size,
            markeredgewidth=0,
            label=literal(label),
        )
    return handles
