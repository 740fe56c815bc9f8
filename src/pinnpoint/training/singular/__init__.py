"""Places where the exact solution is not smooth, and the inputs that let a network follow it there.

Near such a place the solution depends on direction and on a power of distance, which no small
smooth network can form from the coordinates. Given both as inputs, it is smooth again.
"""

from __future__ import annotations

import numpy as np

from pinnpoint.training.singular.holes import hole_features
from pinnpoint.training.singular.layers import boundary_layers, decades, starting_layers
from pinnpoint.training.singular.place import MOST_PLACES, Place, nearness
from pinnpoint.training.singular.points import corners, peaks, poles
from pinnpoint.training.stretch import Stretch

__all__ = ["MOST_PLACES", "Place", "find_places", "hole_features", "nearness"]


def find_places(stretch: Stretch, spreads: np.ndarray) -> list[Place]:
    spread = dict(zip(stretch.system.fields, spreads, strict=True))
    found = [
        *corners(stretch, spread),
        *starting_layers(stretch, spread),
        *boundary_layers(stretch),
        *decades(stretch),
        *poles(stretch),
        *peaks(stretch),
    ]
    distinct = {place.distance: place for place in sorted(found, key=lambda place: place.certain)}
    return sorted(distinct.values(), key=lambda place: not place.certain)
