"""Steady equations on one mesh, by Newton's method with damping."""

from __future__ import annotations

import dataclasses
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnpoint.classical.fem.discrete import Discrete, Instant
from pinnpoint.classical.fem.linear import Factor
from pinnpoint.errors import ClassicalFailure
from pinnpoint.problem import Fields

MAX_STEPS = 60
SHORTEST_STEP = 1e-9
# While corrections shrink by this factor, the last matrix is good enough for another step.
FAST = 0.1
# With no value given anywhere, Newton starts from these levels in turn: nothing, order one, kelvin.
LEVELS = (0.0, 1.0, 300.0)
# Steps of inverse iteration that bring out a mode near resonance.
POWER_STEPS = 3


class Exhausted(ClassicalFailure):
    """Time, memory or the user's settings allow no more. Nothing is wrong with the equations."""


@dataclass(frozen=True)
class Accuracy:
    """When a solve may stop."""

    relative: float = 1e-10  # of the state
    spreads: np.ndarray | None = None  # of the fields, when the state is a small correction to them
    deadline: float = math.inf

    def check_time(self, needed: float = 0.0) -> None:
        if time.perf_counter() + needed > self.deadline:
            raise Exhausted("there was no time for a finer finite-element solve")

    def size(self, discrete: Discrete, factor: Factor, unknowns: np.ndarray) -> float:
        """A norm of the free values that does not depend on units."""
        units = factor.scale if self.spreads is None else self.spreads[discrete.structure.row]
        return float(np.abs(unknowns[..., : discrete.free] / units).max(initial=0))

    def reached(self, change: float, whole: float, stalled: bool = False) -> bool:
        """Once corrections have `stalled`, rounding is the limit and a looser bound applies."""
        bound = self.relative * whole + (0 if self.spreads is None else 1e-12)
        return change <= (1e3 if stalled else 1) * bound


@dataclass(frozen=True, eq=False)
class Equilibrium:
    unknowns: np.ndarray
    instant: Instant
    factor: Factor


def solve_steady(
    discrete: Discrete, given: Fields | None, guess: np.ndarray | None, accuracy: Accuracy
) -> Equilibrium:
    """`guess` is a state. Raises ClassicalFailure."""
    instant = discrete.at(None, given)
    if discrete.form.linear:
        return _linear(discrete, instant)
    starts = [] if guess is None else [guess]
    starts += [np.zeros(discrete.space.size)] if given is not None else _plain_states(discrete, instant)
    failures = []
    for start in starts:
        try:
            found = _newton(discrete, instant, discrete.unknowns(start), accuracy)
            # The penalty was sized for the start's speeds, so it is sized once more for the answer's.
            return found if given is not None else _newton(discrete, instant, found.unknowns, accuracy)
        except Exhausted:
            raise
        except ClassicalFailure as failure:
            failures.append(failure)
    raise failures[0]


def _plain_states(discrete: Discrete, instant: Instant) -> list[np.ndarray]:
    """Each field at the mean of its given values, and at some levels if it has none."""
    rows, fixed = discrete.space.row_of, discrete.constraints.fixed
    counts = np.bincount(rows, fixed)
    means = np.bincount(rows, instant.lift * fixed) / np.maximum(counts, 1)
    return [np.where(counts > 0, means + (means == 0) * level, level)[rows] for level in LEVELS]


def steady_residual(discrete: Discrete, instant: Instant, unknowns: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return discrete.residual(instant, [discrete.state(instant, unknowns)], unknowns)


def finite(residual: np.ndarray) -> np.ndarray:
    if not np.isfinite(residual).all():
        raise ClassicalFailure("the equations or their conditions are not finite numbers on the mesh")
    return residual


def _linear(discrete: Discrete, instant: Instant) -> Equilibrium:
    kept: dict[Any, Any] = discrete.kept
    if "steady" not in kept:
        instant = discrete.stabilised(instant, [instant.lift])
        factor = discrete.factor(discrete.matrices(instant, [instant.lift])[0])
        factor.check_rank()
        kept["steady"] = factor, instant.penalty
    factor, penalty = kept["steady"]
    instant = dataclasses.replace(instant, penalty=penalty)
    unknowns = -factor(finite(steady_residual(discrete, instant, np.zeros(discrete.count))))
    return Equilibrium(unknowns, instant, factor)


def _newton(discrete: Discrete, instant: Instant, unknowns: np.ndarray, accuracy: Accuracy) -> Equilibrium:
    """A step is accepted when the next correction, with the same matrix, is smaller."""
    instant = discrete.stabilised(instant, [discrete.state(instant, unknowns)])
    residual, share, stale = finite(steady_residual(discrete, instant, unknowns)), 1.0, True
    for _ in range(MAX_STEPS):
        accuracy.check_time()
        if fresh := stale:
            with np.errstate(all="ignore"):
                factor = discrete.factor(discrete.matrices(instant, [discrete.state(instant, unknowns)])[0])
            step = -factor(residual)
        change, whole = (accuracy.size(discrete, factor, vector) for vector in (step, unknowns))
        if accuracy.reached(change, whole):
            break
        share = min(1.0, 4 * share)
        while True:
            trial = steady_residual(discrete, instant, unknowns + share * step)
            following = -factor(trial) if np.isfinite(trial).all() else np.full_like(step, np.inf)
            shrink = accuracy.size(discrete, factor, following) / change
            if shrink <= 1 - share / 4 or not fresh or accuracy.reached(change, whole, stalled=True):
                break
            share /= 3
            if share < SHORTEST_STEP:
                raise ClassicalFailure("Newton's method stalled: the equations may have no solution nearby")
        stale = not shrink < FAST
        if shrink <= 1 - share / 4:
            unknowns, residual, step = unknowns + share * step, trial, following
        elif fresh:
            break
    else:
        raise ClassicalFailure(f"Newton's method did not converge in {MAX_STEPS} steps")
    factor.check_rank()
    return Equilibrium(unknowns + step, instant, factor)


def softness(discrete: Discrete, factor: Factor) -> float:
    """The largest response to a unit load. At a resonance it grows with every refinement."""
    if factor.iterative or not discrete.free:
        return math.nan
    space, constraints = discrete.space, discrete.constraints
    unit = (space.nodes[space.node_of] - space.nodes.min(axis=0)) / np.ptp(space.nodes, axis=0)
    loaded = np.array([role != "multiplier" for role in discrete.form.roles])[space.row_of]
    # The same function on every mesh, with a share of every low mode.
    state = np.exp(unit @ np.array([2.3, 3.1, 1.7])[: space.dimension]) * (1 + space.row_of) * loaded
    for _ in range(POWER_STEPS):
        load = constraints.gather @ (discrete.mass @ state) / (np.sqrt(discrete.squares(state).sum()) or 1)
        state = loaded * (
            constraints.spread @ factor(np.r_[load, np.zeros(len(discrete.form.pins))])[: discrete.free]
        )
    return float(np.sqrt(discrete.squares(state).sum()))


def imbalance(discrete: Discrete, instant: Instant, unknowns: np.ndarray) -> np.ndarray:
    """(pins, 2): each pin's total reaction, and the size of the loads on the same equation."""
    form, structure = discrete.form, discrete.structure
    if not form.pins:
        return np.zeros((0, 2))
    at_rest = [instant.lift, *[np.zeros_like(instant.lift)] * form.time_order]
    with np.errstate(all="ignore"):
        loads = np.abs(discrete.residual(instant, at_rest, np.zeros(discrete.count))[: discrete.free])
    sizes = [np.nansum(loads[structure.row == p.row]) for p in form.pins]
    return np.column_stack([unknowns[discrete.free :] * structure.reactions.sum(axis=0), sizes])
