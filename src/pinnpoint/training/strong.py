"""Training on the strong form: march over the span, check the whole, and tighten until it is verified."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pinnpoint.problem import Problem, Window
from pinnpoint.solution import Solution
from pinnpoint.training import diagnosis
from pinnpoint.training.attempt import Attempt
from pinnpoint.training.checking import Check, Checker
from pinnpoint.training.converge import Converger
from pinnpoint.training.marching import March, Planned, tightened
from pinnpoint.training.policy import LOST
from pinnpoint.training.reporting import Outcome, collocation_details
from pinnpoint.training.run import Run, Stop
from pinnpoint.training.scales import estimate_scales
from pinnpoint.training.stretch import Stretch, whole

_MOST_DOUBTS = 2  # a smaller, smoother residual often settles a doubt, but not one about the problem itself
_FAR_OFF = 3.0
_MOST_PASSES = 12
_ACCEPTED = 0.85  # of tol; while there is time, an estimate closer to tol than this is improved on


@dataclass(frozen=True)
class _Candidate:
    windows: tuple[Window, ...]
    check: Check
    attempt: Attempt | None


def train_strong(problem: Problem, run: Run, resumed: Solution | None) -> Outcome:
    system, tol = problem.system, run.settings.tol
    checker = Checker(problem, run, estimate_scales(whole(system)).spreads)
    if run.settings.verify and not checker.is_cheap:
        run.reserve = math.inf
    converger, candidates, stop = Converger(checker), list[_Candidate](), None
    march = March(run, system, converger, [Planned(window) for window in resumed.windows] if resumed else ())
    try:
        for _ in range(_MOST_PASSES):
            windows = tuple(march.complete())
            check = checker.check(windows, tol) if run.settings.verify else Check(math.inf)
            candidates.append(_Candidate(windows, check, march.attempt))
            doubts = sum(bool(c.check.doubt) and c.check.error <= tol for c in candidates)
            if (
                not run.settings.verify
                or (check.error <= _ACCEPTED * tol and not check.doubt)
                or doubts > _MOST_DOUBTS
            ):
                break
            why = check.doubt or f"the whole has an estimated error of {check.error:.1e}"
            run.note("tighter windows" if len(windows) > 1 else "more training", why.rstrip("."))
            march = March(run, system, converger, tightened(march, check))
    except (Stop, KeyboardInterrupt) as error:
        stop = diagnosis.explain(error, march)
        unfinished = [_covering(march)] if not candidates or len(march.plan) == 1 else []
        unfinished += [resumed.windows] if resumed and not candidates else []
        for windows in unfinished:
            candidates.append(_Candidate(windows, _last_check(checker, windows, run), march.attempt))
    best = min(candidates, key=lambda c: (bool(c.check.doubt) and c.check.error <= tol, c.check.error))
    verified = [c for c in candidates if c.check.error <= tol and not c.check.doubt]
    best = (
        best if verified or stop or not run.settings.verify else min(candidates, key=lambda c: c.check.error)
    )
    return Outcome(
        best.windows, best.check, stop, checker, collocation_details(run, system, best.windows, best.attempt)
    )


def _last_check(checker: Checker, windows: tuple[Window, ...], run: Run) -> Check:
    try:
        if not run.settings.verify:
            return Check(math.inf)
        # Fields that are far off need no careful measuring, and there is little time for it.
        tol = run.settings.tol
        rough = checker.check(windows, tol, rough=True) if checker.is_cheap else Check(0.0)
        if _FAR_OFF * tol < rough.error < math.inf and (
            rough.error > LOST or run.seconds > run.settings.max_seconds
        ):
            return rough
        check = checker.check(windows, tol)
        return rough if check.error == math.inf and _FAR_OFF * tol < rough.error < math.inf else check
    except KeyboardInterrupt:
        return Check(math.inf, "the check was interrupted.")


def _covering(march: March) -> tuple[Window, ...]:
    """The best fields so far, over the whole span: what was not reached keeps its plan, or is untrained."""
    windows, span = list(march.windows), march.system.span
    if (best := march.converger.best) and not any(window is best[1] for window in windows):
        windows += [best[1]] if not windows or best[1].start >= windows[-1].end > windows[-1].start else []
    reached = windows[-1].end if windows else span[0] if span else -math.inf
    for planned in march.plan:
        if planned.window.end > reached:
            windows.append(
                Window(max(reached, planned.window.start), planned.window.end, planned.window.fields)
            )
            reached = planned.window.end
    if not windows or (span and reached < span[1]):
        stretch = Stretch(march.system, (reached, span[1]) if span else None, tuple(windows))
        windows.append(stretch.window(Attempt(march.run, stretch).fit.model))
    return tuple(windows)
