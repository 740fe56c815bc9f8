"""Damped Gauss-Newton, with corrections that bend each step along the loss's curved valley."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pinnpoint.optimize.blocks import Evaluation, Linearised, NotFinite
from pinnpoint.optimize.machine import Machine

FIRST_DAMPING = 1e-2  # as a share of the mean diagonal of the Gram matrix
LEAST_DAMPING = 1e-15  # below this, rounding in the Gram matrix outweighs it
MOST_DAMPING = 1e6
FALL, RISE = 3.0, 3.0
FAST_FALL, _STRAIGHT = 10.0, 0.1  # after a step whose corrections added less than this share of its gain
_DAMPING_PER_LOSS = 0.03
# A correction costs a pass forward and one back, about a tenth of a new Gram matrix.
MOST_CORRECTIONS = 8
WORTHWHILE = 0.06  # of the gain so far: a correction that adds less is the last

_SMALL = 250  # with fewer weights, handing work to another thread costs more than it saves

Correct = Callable[[np.ndarray, Evaluation], np.ndarray]  # (a step, the evaluation after it) -> a better step


@dataclass
class GaussNewton:
    machine: Machine = field(default_factory=Machine)
    damping: float | None = None  # starts from the loss, so that nearly trained weights lose no steps

    def step(self, here: Evaluation) -> Evaluation:
        """An evaluation with a lower loss, or `here` itself if there is none to be found."""
        rows = sum(part.residual.size for part in here.parts)
        plain = all(type(part).gram is Linearised.gram for part in here.parts)
        damped = (_dual if plain and rows < len(here.weights) else _primal)(here, self.machine)
        if self.damping is None:
            self.damping = float(np.clip(_DAMPING_PER_LOSS * here.loss, LEAST_DAMPING, FIRST_DAMPING))
        while self.damping < MOST_DAMPING:
            correct = damped(self.damping)
            best, straight = _corrected(here, correct) if correct else (here, False)
            if best is not here:
                self.damping = max(self.damping / (FAST_FALL if straight else FALL), LEAST_DAMPING)
                return best
            self.damping *= RISE
        self.damping = None
        return here


def _corrected(here: Evaluation, correct: Correct) -> tuple[Evaluation, bool]:
    """The best of a Gauss-Newton step and its corrections.

    Each correction solves the same damped system for the residual that the step left. The first is
    geodesic acceleration; later ones follow the valley to higher order. Also says if they hardly mattered.
    """
    step = correct(np.zeros_like(here.weights), here)
    last = here.objective.at(here.weights + step)
    first = best = min(here, last, key=lambda evaluation: evaluation.loss)
    for _ in range(MOST_CORRECTIONS):
        if not np.isfinite(last.loss):
            break
        step = correct(step, last)
        trial = here.objective.at(here.weights + step)
        gain, best = last.loss - trial.loss, min(best, trial, key=lambda evaluation: evaluation.loss)
        if not gain > WORTHWHILE * abs(here.loss - trial.loss):
            break
        last = trial
    return best, first.loss - best.loss < _STRAIGHT * (here.loss - best.loss)


def _factorised(gram: np.ndarray, shift: float) -> Callable[[np.ndarray], np.ndarray] | None:
    from scipy.linalg.lapack import dpotrf, dpotrs

    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] += shift
    factor, failed = dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else lambda vector: dpotrs(factor, vector, lower=True)[0]


def _size(here: Evaluation, gram: np.ndarray) -> float:
    size = float(np.trace(gram)) / len(here.weights)
    if not np.isfinite(size + here.loss):
        raise NotFinite(here)
    return size


def _primal(here: Evaluation, machine: Machine) -> Callable[[float], Correct | None]:
    """Solve in the space of the weights. The Jacobian is never held whole."""
    parts = list(zip(here.parts, here.objective.block_weights, strict=True))
    gram = machine.total(
        lambda item: item[0].gram(item[1], machine.product), parts, len(here.weights) > _SMALL
    )
    size, gradient = _size(here, gram), here.pull_back(here)

    def damped(damping: float) -> Correct | None:
        if not (solve := _factorised(gram, damping * size)):
            return None

        def correct(step: np.ndarray, there: Evaluation) -> np.ndarray:
            return step - solve(
                (gradient if there is here else here.pull_back(there)) + damping * size * step
            )

        return correct

    return damped


def _dual(here: Evaluation, machine: Machine) -> Callable[[float], Correct | None]:
    """The same steps, solved in the space of the rows when they are fewer than the weights."""
    scales = [np.sqrt(weights) for weights in here.objective.block_weights]
    with np.errstate(all="ignore"):
        jacobian = np.hstack([part.jacobian(scale) for part, scale in zip(here.parts, scales, strict=True)])
        gram = machine.product(jacobian.T)
    size = _size(here, gram)

    def damped(damping: float) -> Correct | None:
        if not (solve := _factorised(gram, damping * size)):
            return None

        def correct(step: np.ndarray, there: Evaluation) -> np.ndarray:
            rows = [
                (scale[:, None] * part.residual).ravel()
                for part, scale in zip(there.parts, scales, strict=True)
            ]
            return jacobian @ solve(step @ jacobian - np.concatenate(rows))

        return correct

    return damped
