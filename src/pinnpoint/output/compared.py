"""A comparison in words: the figures, and what may be concluded from them."""

from __future__ import annotations

import math

from pinnpoint.output.sections import Section, as_text, counted, small
from pinnpoint.solution.comparison import CLEARLY, Comparison


def comparison_text(comparison: Comparison) -> str:
    word = "difference" if comparison.conclusive is False else "error"
    rows = [
        (name, *map(small, (field.relative_l2, field.over_spread, field.estimated, field.largest)))
        for name, field in comparison.fields.items()
    ]
    header = ("field", f"relative L2 {word}", "RMS over std. dev.", "as estimated", f"largest {word}")
    note = f"Left out: {counted(comparison.outside, 'point')} outside the domain." * bool(comparison.outside)
    runs = [("network", f"{comparison.seconds:.3g} s", f"{comparison.verdict}, tol {comparison.tol:g}")]
    runs += [
        ("classical", f"{run.seconds:.3g} s", f"{run.method}; {_own_error(run.error)}")
        for run in (comparison.classical, comparison.matched)
        if run
    ]
    title = f"Against {comparison.reference}, at {counted(comparison.points, 'point')}"
    tables = as_text([Section(title, rows, header, note), Section("Time to solve", runs)])
    return "\n".join([tables, "", *_conclusions(comparison)])


def _own_error(error: float) -> str:
    return f"own error {small(error)}" if math.isfinite(error) else "own error unknown"


def _conclusions(comparison: Comparison) -> list[str]:
    classical, error = comparison.classical, comparison.error
    if classical is None:
        lines = ["These figures include the reference's own error, and weigh its points equally."]
        if comparison.verdict == "verified" and error > CLEARLY * comparison.tol:
            lines.append(
                "The two differ by more than the tolerance that was verified. Check that the reference is "
                "accurate and solves the same problem. Compare with no reference for a third opinion."
            )
        return lines
    if not comparison.conclusive:
        bound = f" The network's error is at most about {small(error + classical.error)}."
        return [
            "The classical solution is not clearly more accurate than the network, so the difference is "
            "not the network's error." + bound * math.isfinite(classical.error)
        ]
    lines = [f"The network's error is {small(error)}."]
    if comparison.refutes:
        lines.append(f"That is beyond tol {comparison.tol:g}: do not rely on this model's verdict.")
    if comparison.classical_wins:
        return [*lines, "The classical solver was faster and more accurate."]
    return [*lines, "The classical solver was more accurate, and took longer."]
