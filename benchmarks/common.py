"""What the benchmarks share: a solve that always returns, the measure of error, and Markdown tables."""

from collections.abc import Mapping

import numpy as np

import pinnpoint as pp


def best_solution(problem: pp.Problem, **settings) -> pp.Solution:
    """The solution, whether it is verified or not."""
    try:
        return pp.solve(problem, **settings)
    except pp.NotConverged as error:
        return error.solution


def true_error(found: Mapping[str, np.ndarray], truth: Mapping[str, np.ndarray]) -> float:
    """The worst field's RMS error over its standard deviation, which is what `tol` bounds."""
    with np.errstate(over="ignore"):
        errors = [np.sqrt(np.mean((found[name] - true) ** 2)) / true.std() for name, true in truth.items()]
    return np.inf if np.isnan(errors).any() else float(max(errors))


def figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.1e}"


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
