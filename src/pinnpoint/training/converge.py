"""Training one window until its estimated error meets a target."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnpoint.networks import Model
from pinnpoint.problem import Window
from pinnpoint.training.attempt import Attempt
from pinnpoint.training.checking import Checker
from pinnpoint.training.policy import LOST, escalate
from pinnpoint.training.run import Stop

# Before any check, the error is hopefully taken as this share of the residual, so that the first comes early.
FIRST_RATIO = 0.1
# Training has stalled when, at its recent pace, the target is more than this many spells of patience away.
_HOPE = 0.35
_USUAL_RATIO = 0.3  # of error to residual, to steer by where only a second network can measure it
_NEAR_ENOUGH = 2.5
_LATE = 0.5  # of the budget
_SPELLS = 3.0


@dataclass
class Converger:
    checker: Checker
    ratio: float = FIRST_RATIO  # error over residual, at the last check
    best: tuple[float, Window] | None = None  # the lowest error, as last predicted, in the current window

    def converge(self, attempt: Attempt, target: Callable[[Window], float]) -> Window:
        """Raises Stop if the budget or the remedies run out; `best` then has the best fields so far."""
        run, misses, checked, anchor = attempt.run, 0, None, 0.0
        self.best = None
        while True:
            fit = attempt.fit
            window = fit.stretch.window(fit.model)
            goal = attempt.goal = target(window)
            stalled = _stalled(fit.residuals, fit.stepper.patience, goal / self.ratio) or fit.stepper.finished
            # The error often falls faster than the residual, so an old ratio is hopefully discounted.
            hope = min(1.0, fit.residual / anchor) ** _HOPE if anchor else 1.0
            due = fit.residual * self.ratio * hope <= goal * 0.85**misses
            error = None
            if (due or stalled) and checked is not fit.model:
                error = attempt.error = self._error(attempt, window, goal)
                misses, checked = misses + 1, fit.model
                if error < math.inf and 0 < fit.residual < math.inf:
                    self.ratio, anchor = error / fit.residual, fit.residual
            self._remember(window, fit.residual * self.ratio if error is None else error, error is not None)
            stage = fit.stepper.stage + (
                f", window {len(fit.stretch.earlier) + 1}" if fit.stretch.earlier else ""
            )
            run.record(
                stage,
                fit.trained or fit.fresh.losses,
                fit.stepper.term_weights,
                error if run.settings.verify and self.checker.is_cheap else None,
            )
            if error is not None and error <= goal:
                return window
            if error is not None and stalled and error <= self._bearable(attempt, window):
                return window
            if fit.stepper.finished:
                raise Stop(
                    "the set number of steps was taken.",
                    "Set more steps, or leave their number to pinnpoint.",
                )
            if stalled and (
                error == math.inf or _stalled(fit.residuals, fit.stepper.patience, goal / self.ratio)
            ):
                if escalate(attempt):
                    misses = 0
                    self.ratio = min(self.ratio, 1.0) if attempt.error > 0.05 else self.ratio
                    continue
                if _stalled(fit.residuals, 4 * fit.stepper.patience, goal / self.ratio, spells=30):
                    raise Stop("training stalled, and no remedy was left.", "")
                for _ in range(fit.stepper.patience - 1):
                    fit.round()
            fit.round()

    def _bearable(self, attempt: Attempt, window: Window) -> float:
        """The error with which a stalled window among several is let pass, for the check of the whole to judge."""
        run, span = attempt.run, attempt.fit.stretch.system.span
        if not span or (window.start, window.end) == span:
            return 0.0
        spent = run.seconds / run.settings.max_seconds
        if spent > max(_LATE, (window.end - span[0]) / (span[1] - span[0])):
            return LOST  # a rough answer over the whole span serves better than a fine one over its start
        return min(_NEAR_ENOUGH * attempt.goal, 0.7 * run.settings.tol)

    def _error(self, attempt: Attempt, window: Window, goal: float) -> float:
        """What this window adds: over the window, or at its end if another starts from there."""
        fit = attempt.fit
        if not attempt.settings.verify or not self.checker.is_cheap:
            attempt.usual_error = fit.residual * (_USUAL_RATIO if attempt.settings.verify else 1)
            return attempt.usual_error
        earlier, span = fit.stretch.earlier, fit.stretch.system.span
        check = self.checker.check([*earlier, window], goal, since=len(earlier), rough=True)
        attempt.estimate = check.estimate
        attempt.usual_error = float(np.median(check.fields)) if len(check.fields) else math.inf
        return (
            max(check.error, 0.7 * check.ends[-1])
            if span and window.end < span[1] and len(check.ends)
            else check.error
        )

    def _remember(self, window: Window, error: float, measured: bool) -> None:
        assert isinstance(window.fields, Model)
        same = self.best is not None and self.best[1].end == window.end
        continued = (
            same and self.best is not None and self.best[1].fields.ansatz.lifts == window.fields.ansatz.lifts
        )  # type: ignore[attr-defined]
        if (
            not same
            or self.best is None
            or error < self.best[0]
            or (measured and continued and not self._measured)
        ):
            self.best, self._measured = (error, window), measured


def _stalled(residuals: list[float], patience: int, goal: float, spells: float = _SPELLS) -> bool:
    if len(residuals) <= patience + 1:
        return False
    now, before = min(residuals[-patience:]), min(residuals[1:-patience])
    if not 0 < now < math.inf or not goal > 0:
        return True
    return math.log(before / now) * spells < math.log(max(now / goal, 1.5))
