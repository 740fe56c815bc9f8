"""Integrals of the given fields plus a correction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinnpoint.errors import ClassicalFailure
from pinnpoint.notation import Expr, find, program, slots
from pinnpoint.problem import Fields, Sites
from pinnpoint.problem.evaluation import quadrature, weighted_sum

from .rules import Scheme

_MOST_SPLITS = 16  # each adds a panel at every site


class Integral:
    """One integral at fixed sites. The given fields are read once, and the correction on every call."""

    def __init__(self, scheme: Scheme, expr: Expr, sites: Sites, given: Fields | None, nodes: int) -> None:
        system = scheme.system
        self.expr = expr
        jumps = [*scheme.box.cuts, system.breaks]
        moved = {
            k for read in find(expr.args[0], "at") for k, arg in enumerate(read.args) if arg.has("dummy")
        }
        splits = [x for k in sorted(moved) for x in jumps[k]]
        self._rule = quadrature(system, expr, sites, nodes, splits if len(splits) <= _MOST_SPLITS else ())
        self._code = program(expr.args[0])
        self._prepared = self._code.prepare(self._rule.leaves)
        self._given: dict[Expr, Any] = {}
        for read, there in self._rule.reads.items():
            if system.span:
                ahead = there.points[:, -1].reshape(len(sites), -1) - sites.points[:, -1:]
                if (ahead * (self._rule.weights != 0)).max() > 1e-9 * (system.span[1] - system.span[0]):
                    raise ClassicalFailure(
                        "an integral reads the fields at later times, so time cannot be stepped."
                    )
            self._given[read] = given.read([read.data[0]], there.points, there.piece)[0] if given else 0.0

    def value(self, local: Mapping[Expr, np.ndarray], correction: Fields) -> np.ndarray:
        """(sites,), where `local` has the total fields at the sites themselves."""
        leaves = {slot: local[slot].reshape(-1, 1) for slot in slots(self.expr.args[0])}
        for read, there in self._rule.reads.items():
            total = self._given[read] + correction.read([read.data[0]], there.points, there.piece)[0]
            leaves[read] = total.reshape(self._rule.weights.shape)
        return weighted_sum(self._rule.weights, self._code.finish(self._prepared, leaves)[0])
