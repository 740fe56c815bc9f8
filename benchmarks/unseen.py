"""Hard problems that were written down before pinnpoint first ran on them, solved with default settings.

A folder holds problem files, and `answers.py` with a function for each.

    python benchmarks/unseen.py [NAME ...]
"""

import argparse
import runpy
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import best_solution, figure, print_header, print_row, true_error

import pinnpoint as pp

POINTS = 50_000  # in the bounding box
WRONG = 2  # a verified answer that is off by more than this many times tol


def measure(solution: pp.Solution, answer: Callable) -> float:
    problem, rng = solution.problem, np.random.default_rng(0)
    points = {name: rng.uniform(*problem.bounds[name], POINTS) for name in problem.coordinates}
    truth = answer(**points)
    inside = np.isfinite(truth[problem.fields[0]])
    found = solution.predict({name: values[inside] for name, values in points.items()})
    return true_error(found, {name: truth[name][inside] for name in problem.fields})


def remedies(report: pp.Report) -> str:
    counts = Counter(event.name for event in report.events)
    return ", ".join(name + f" ({count})" * (count > 1) for name, count in counts.items()) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: every problem in the folder")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_suffix(""))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-seconds", type=float)
    args = parser.parse_args()
    answers = runpy.run_path(str(args.folder / "answers.py"))
    names = args.names or sorted(path.stem for path in args.folder.glob("*.toml"))
    verified, wrong, notes = 0, 0, []
    print_header("Problem", "Verdict", "Estimate", "True error", "Seconds", "Windows", "Remedies")
    for name in names:
        try:
            problem = pp.Problem.from_file(args.folder / f"{name}.toml")
            solution = best_solution(problem, seed=args.seed, max_seconds=args.max_seconds, progress=False)
        except Exception as failure:  # one crash is a result, and must not cost the others theirs
            print_row(name, "failed", *[""] * 5)
            notes.append(f"{name}: {failure!r}")
            continue
        report, error = solution.report, measure(solution, answers[name])
        if report.verdict == "verified":
            verified, wrong = verified + 1, wrong + (error > WRONG * report.tol)
        else:
            notes.append(f"{name}: {report.reason} {report.error_place}")
        errors = figure(report.estimated_error), figure(error)
        print_row(name, report.verdict, *errors, f"{report.seconds:.1f}", report.windows, remedies(report))
    print(f"\n{verified} of {len(names)} verified, {wrong} wrongly.")
    for note in notes:
        print(f"- {note}")


if __name__ == "__main__":
    main()
