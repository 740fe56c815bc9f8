"""Conditions on transported fields, imposed on just the characteristics that enter through a face."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnpoint.notation import TIME, Expr, field, partial, program
from pinnpoint.notation.tree import add
from pinnpoint.problem import System

from .structure import Pair

_STANDING = (
    1e-3  # a wave that crosses less of the domain in the whole span may be an error in a speed of zero
)


@dataclass(frozen=True, eq=False)
class Inflow:
    """Each equation gains a weighted sum of the conditions on the face: the upwind flux's correction."""

    system: System
    pairs: Sequence[Pair]
    conditions: Sequence[Expr]
    axis: str
    outward: int
    extent: float  # of the axis; an equation's rows are its means along it

    @functools.cached_property
    def _weights(self) -> list[list[Expr]]:
        """Leaves for the weights. They are slots of no field, so Newton's method holds them fixed."""
        return [
            [field(f"weight {i} {k}") for k in range(len(self.conditions))] for i in range(len(self.pairs))
        ]

    @functools.cached_property
    def penalties(self) -> list[Expr]:
        return [add(*(w * c for w, c in zip(row, self.conditions, strict=True))) for row in self._weights]

    @functools.cached_property
    def rates(self) -> list[Expr]:
        """The entries of the matrices of inertia, of flux and of the conditions, one below the other."""
        residuals = [pair.residual for pair in self.pairs]
        blocks = ((residuals, (TIME,)), (residuals, (self.axis,)), (self.conditions, ()))
        return [
            partial(row, field(pair.field, by)) for rows, by in blocks for row in rows for pair in self.pairs
        ]

    def _waves(
        self, leaves: Mapping[Expr, Any], scales: np.ndarray, slowest: float
    ) -> tuple[np.ndarray, ...]:
        """Matrices at each point: the outward flux, the conditions, and the modes that enter."""
        count = len(self.pairs)
        rates = np.stack(np.broadcast_arrays(*program(*self.rates)(leaves)), axis=-1)
        rates = np.nan_to_num(rates, posinf=0, neginf=0).reshape(*rates.shape[:-1], -1, count)
        rates = rates * scales[[self.system.fields.index(pair.field) for pair in self.pairs]]
        inertia, flux, held = np.split(rates, [count, 2 * count], axis=-2)
        flux = self.outward * flux
        if not (self.system.span and np.linalg.det(inertia).all()):
            # With no time to tell the direction of flow, it enters wherever a condition is given.
            return flux, held, np.eye(count) * held.any(axis=-2, keepdims=True)
        speeds, modes = np.linalg.eig(np.linalg.solve(inertia, flux))
        return flux, held, modes * (speeds.real < -slowest)[..., None, :]

    def weights(self, leaves: Mapping[Expr, Any], scales: np.ndarray) -> dict[Expr, np.ndarray]:
        if not self.conditions:
            return {}
        flux, held, entering = self._waves(leaves, scales, 0.0)
        sizes = np.abs(held).max(axis=-1, keepdims=True)
        sizes[sizes == 0] = 1
        correction = (entering @ np.linalg.pinv(held / sizes @ entering)).real / sizes.swapaxes(-1, -2)
        weights = -flux @ correction / self.extent
        return {leaf: weights[..., i, k] for i, row in enumerate(self._weights) for k, leaf in enumerate(row)}

    def is_starved(self, leaves: Mapping[Expr, Any], scales: np.ndarray) -> bool:
        """Whether more characteristics enter somewhere than there are conditions."""
        if not self.system.span:
            return False
        _, held, entering = self._waves(leaves, scales, _STANDING * self.extent / np.ptp(self.system.span))
        return bool((entering.any(axis=-2).sum(axis=-1) > held.any(axis=-1).sum(axis=-1)).any())
