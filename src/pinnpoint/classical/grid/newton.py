"""Damped Newton iteration that reuses a linearisation for as long as it works."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .banded import Exhausted, Unsolved

Operator = Callable[[np.ndarray], np.ndarray]

_BRISK = 0.2  # a linearisation that shrinks the step by this much is cheaper to keep than to renew
_ROUNDING = 1e-9  # steps this far below the unknowns may be noise, and need not shrink further
_KRYLOV_STEPS, _KRYLOV_GAIN = 40, 1e-5  # Newton's method makes up the rest
_NUDGE = 1e-6  # of the fields' scales, for differences of the residual

NOT_FINITE = "The equations are not finite everywhere at these fields."
DIVERGED = "Newton's method found no solution of the equations near these fields."


@dataclass(frozen=True)
class Goal:
    """When to stop. Sizes are in units of the fields' scales."""

    relative: float
    absolute: float
    deadline: float

    def check_clock(self) -> None:
        if time.perf_counter() > self.deadline:
            raise Exhausted("The time ran out before two grids agreed.")


def size(x: np.ndarray) -> float:
    return float(np.linalg.norm(x.ravel()) / np.sqrt(x.size))


def newton(
    residual: Operator,
    linearise: Callable[[np.ndarray], Operator],
    x: np.ndarray,
    goal: Goal,
    *,
    linear: bool,
    patience: int,
    inverse: Operator | None = None,
) -> np.ndarray:
    """The root near x, within `patience` trials. `inverse` is that of an earlier Jacobian, to try first."""
    misfit = residual(x)
    if not np.isfinite(misfit).all():
        raise Unsolved(NOT_FINITE)
    fresh, inverse = inverse is None, inverse or linearise(x)
    step, damping = -inverse(misfit), 1.0
    if linear and np.isfinite(step).all():
        return x + step
    for _ in range(patience):
        goal.check_clock()
        trial = x + damping * step
        trial_misfit = residual(trial)
        following = -inverse(trial_misfit)
        left, taken = size(following), size(step)
        if left <= max(goal.relative * size(trial), goal.absolute) < np.inf:
            return trial + following
        if _BRISK * taken < left < _ROUNDING * size(trial) and fresh:
            return trial
        if left < (1 - damping / 4) * taken:
            x, misfit, step = trial, trial_misfit, following
            if damping == 1 and left < _BRISK * taken:
                fresh = False
                continue
            damping = min(1.0, 2 * damping)
        elif fresh:
            damping /= 3
            continue
        fresh, inverse = True, linearise(x)
        step = -inverse(misfit)
    raise Unsolved(DIVERGED)


def with_krylov(residual: Operator, x: np.ndarray, inverse: Operator) -> Operator:
    """The inverse of the residual's whole Jacobian at x, by GMRES, from the inverse of its local part."""
    base, nudge = residual(x), _NUDGE * max(1.0, size(x)) * np.sqrt(x.size)

    def solve(right: np.ndarray) -> np.ndarray:
        first = inverse(right)
        length = np.linalg.norm(first)
        if not 0 < length < np.inf:
            return first
        basis, hessenberg = [first / length], np.zeros((_KRYLOV_STEPS + 1, _KRYLOV_STEPS))
        for k in range(_KRYLOV_STEPS):
            image = inverse((residual(x + nudge * basis[k]) - base) / nudge)
            for j, vector in enumerate(basis):
                hessenberg[j, k] = np.vdot(vector, image)
                image = image - hessenberg[j, k] * vector
            hessenberg[k + 1, k] = np.linalg.norm(image)
            if not np.isfinite(hessenberg[k + 1, k]):
                raise Unsolved(NOT_FINITE)
            reduced, target = hessenberg[: k + 2, : k + 1], np.eye(k + 2)[0]
            weights = np.linalg.lstsq(reduced, target)[0]
            if np.linalg.norm(reduced @ weights - target) < _KRYLOV_GAIN or not hessenberg[k + 1, k]:
                return length * np.tensordot(weights, basis, 1)
            basis.append(image / hessenberg[k + 1, k])
        raise Unsolved("The iteration on the integral terms did not converge.")

    return solve
