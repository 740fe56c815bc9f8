"""Adam and L-BFGS, one step at a time, and the balancing of loss weights from their gradients."""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from pinnpoint.optimize.blocks import Evaluation, NotFinite

BALANCING_RATE = 0.1
# The terms are already scaled alike. One that is nearly met has no gradient, and with no limit its weight
# runs away and starves the rest: errors were then ten times those of equal weights.
LARGEST_WEIGHT = 50.0


def _gradient(here: Evaluation) -> np.ndarray:
    gradient = here.gradient()
    if not np.isfinite(here.loss + gradient.sum()):
        raise NotFinite(here)
    return gradient


@dataclass
class Adam:
    rate: float
    count: int = 0
    mean: np.ndarray | float = 0.0
    square: np.ndarray | float = 0.0

    def step(self, here: Evaluation) -> Evaluation:
        gradient = _gradient(here)
        self.count += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        size = np.sqrt(self.square / (1 - 0.999**self.count)) + 1e-12
        step = -self.rate / (1 - 0.9**self.count) * self.mean / size
        for _ in range(
            10
        ):  # a step out of the equations' own domain, into a square root of a negative, is shortened
            there = here.objective.at(here.weights + step)
            if np.isfinite(there.loss):
                break
            step /= 4
        return there


@dataclass
class LBFGS:
    """Limited-memory BFGS in its compact form, whose direction is a few small matrix products."""

    memory: int = 100
    _steps: collections.deque[int] = field(default_factory=collections.deque)  # rows in use, oldest first
    _pairs: np.ndarray = field(default_factory=lambda: np.empty(0))  # (2, memory, weights): s and y
    _sy: np.ndarray = field(default_factory=lambda: np.empty(0))
    _known: tuple[Evaluation, np.ndarray] | None = None

    def step(self, here: Evaluation) -> Evaluation:
        """An evaluation with a lower loss, or `here` itself. The objective may change between steps."""
        gradient = self._known[1] if self._known and self._known[0] is here else _gradient(here)
        found = _line_search(here, gradient, self._direction(gradient, here.loss))
        if found is None:
            if not self._steps:
                return here
            self._steps.clear()
            return self.step(here)
        self._known = found
        self._remember(found[0].weights - here.weights, found[1] - gradient)
        return found[0]

    def _remember(self, step: np.ndarray, change: np.ndarray) -> None:
        if not step @ change > 1e-12 * np.linalg.norm(step) * np.linalg.norm(change):
            return
        if not self._steps:
            self._pairs, self._sy = np.zeros((2, self.memory, len(step))), np.zeros((self.memory,) * 2)
        row = self._steps.popleft() if len(self._steps) == self.memory else len(self._steps)
        self._steps.append(row)
        self._pairs[:, row] = step, change
        self._sy[:, row] = self._pairs[0] @ change

    def _direction(self, gradient: np.ndarray, loss: float) -> np.ndarray:
        """The two-loop recursion, with each loop as one triangular solve."""
        from scipy.linalg.lapack import dtrtrs

        if not self._steps:
            return -gradient * loss / max(gradient @ gradient, 1e-300)
        order, (steps, changes) = np.array(self._steps), self._pairs
        upper = self._sy[np.ix_(order, order)]
        first, second = np.zeros((2, self.memory))
        first[order] = dtrtrs(upper, (steps @ gradient)[order])[0]
        inner = (gradient - first @ changes) * upper[-1, -1] / (changes[order[-1]] @ changes[order[-1]])
        second[order] = dtrtrs(upper, upper.diagonal() * first[order] - (changes @ inner)[order], trans=1)[0]
        return -inner - second @ steps


def _line_search(
    here: Evaluation, gradient: np.ndarray, direction: np.ndarray
) -> tuple[Evaluation, np.ndarray] | None:
    """A point that meets the weak Wolfe conditions, or else the last that lowered the loss enough."""
    slope = gradient @ direction
    low, high, length, found = 0.0, np.inf, 1.0, None
    for _ in range(25 if slope < 0 else 0):
        there = here.objective.at(here.weights + length * direction)
        if not there.loss < here.loss + 1e-4 * length * slope:
            high = length
            parabola = -slope * length**2 / (2 * (there.loss - here.loss - slope * length))
            length = (low + high) / 2 if low else float(np.clip(parabola, 0.1 * length, 0.5 * length))
            continue
        found = there, _gradient(there)
        if found[1] @ direction >= 0.9 * slope:
            break
        low, length = length, min(4 * length, (length + high) / 2)
    return found


def rebalanced(
    here: Evaluation,
    term_weights: Mapping[str, float],
    equations: Collection[str],
    fixed: Collection[str] = (),
) -> dict[str, float]:
    """w <- (1 - a) w + a max|grad L_residual| / mean|grad L_term|, for each term that is not fixed."""
    gradients = here.term_gradients()
    steepest = np.abs(sum(term_weights.get(name, 1.0) * gradients[name] for name in equations)).max()
    weights = dict(term_weights)
    for name, gradient in gradients.items():
        if name not in equations and name not in fixed and (mean := np.abs(gradient).mean()) > 0 < steepest:
            moved = (1 - BALANCING_RATE) * weights.get(name, 1.0) + BALANCING_RATE * steepest / mean
            weights[name] = float(min(moved, LARGEST_WEIGHT))
    return weights
