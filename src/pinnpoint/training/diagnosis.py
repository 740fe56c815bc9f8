"""Why training ended short of the tolerance, and where the error lies, in the user's terms."""

from __future__ import annotations

import numpy as np

from pinnpoint.notation import field
from pinnpoint.problem import Problem, Window, interior_sites
from pinnpoint.training.checking import Check
from pinnpoint.training.marching import March
from pinnpoint.training.run import RESUME, Stop
from pinnpoint.training.stretch import Stretch

_RUNAWAY = (
    100.0  # a size or a slope this many times the starting one, in ever shorter windows, is running away
)
_SHOCK = 25.0


def interrupted() -> Stop:
    return Stop("training was interrupted.", "Resume to go on (--resume).")


def explain(error: Stop | KeyboardInterrupt, march: March) -> Stop:
    if isinstance(error, KeyboardInterrupt):
        return interrupted()
    attempt, system, settings = march.attempt, march.system, march.run.settings
    if attempt is None or (error.advice and error.advice != RESUME):
        return error
    fit, reason = attempt.fit, error.reason
    if system.span and fit.stretch.span:
        start, end = fit.stretch.span
        length = system.span[1] - system.span[0]
        first = Stretch(system, system.span)
        if (
            end - start < 1e-3 * length
            and march.windows
            and _peak(first, march.windows[-1]) > _RUNAWAY * _peak(first, march.windows[0], True)
        ):
            return Stop(
                f"{reason} The solution appears to blow up: it grows without bound after {start - system.span[0]:.4g} units of time.",
                "End the time span before that.",
            )
        if system.order(axes=system.space) == 1 and fit.drawn.survey.steepest > _SHOCK:
            return Stop(
                f"{reason} The solution steepens into a shock, which a smooth network cannot represent and "
                "the equation as written does not define.",
                "Add a small diffusion term, end the time span earlier, or use a finite-volume solver.",
            )
        if end < system.span[1] and not march.plan:
            reason += f" Training had covered {(start - system.span[0]) / length:.0%} of the time span."
    if error.advice:
        return Stop(reason, error.advice)
    if settings.width:
        return Stop(reason, "Set a larger width, or leave it to pinnpoint.")
    if min(fit.residuals) > 1e-3:
        worst = max(fit.fresh.losses, key=fit.fresh.losses.__getitem__)
        return Stop(
            f"{reason} The residual stays large, most of all in {worst}: the equations and conditions may "
            "contradict each other, or the solution may not be smooth.",
            "Check that a solution exists, such as that sources and fluxes balance.",
        )
    return Stop(reason, "Loosen tol, or try a classical solver (pinnpoint compare).")


def _peak(stretch: Stretch, window: Window, at_start: bool = False) -> float:
    system, time = stretch.system, window.start if at_start else window.end
    sites = interior_sites(system, 512, np.random.default_rng(0), (time, time))
    values = window.fields.read(list(map(field, system.fields)), sites.points, sites.piece)
    return float(np.nanmax(np.abs(values), initial=0.0))


def error_place(problem: Problem, check: Check) -> str:
    """The ranges that hold the middle 80% of the worst field's squared error."""
    if check.estimate is None or not len(check.fields):
        return ""
    worst = int(np.argmax(check.fields))
    mass = np.nan_to_num(check.estimate.values[:, worst], nan=0, posinf=0, neginf=0)
    if not mass.any():
        return ""
    mass = (mass / np.abs(mass).max()) ** 2
    points, ranges = problem.standard.clock(check.estimate.sites.points), []
    for name, column in zip(problem.coordinates, points.T, strict=True):
        low, high = np.quantile(column, [0.1, 0.9], weights=mass, method="inverted_cdf")
        ranges.append(f"{name} = {low:.3g} to {high:.3g}")
    return f"most of the error is in {problem.fields[worst]}, at {', '.join(ranges)}"
