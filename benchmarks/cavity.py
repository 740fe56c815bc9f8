"""The lid-driven cavity against the centreline velocities of Ghia, Ghia and Shin (1982).

The pressure is unbounded at the lid's corners, so a run may match the table and yet not be verified.

    python benchmarks/cavity.py --data DATA
"""

import argparse
from pathlib import Path

import numpy as np
from common import best_solution, figure, print_header, print_row

import pinnpoint as pp

TABLE = "reference/ghia_et_al_1982_lid_driven_cavity.dat"
COLUMNS = {100: (1, 7), 1000: (2, 8)}  # of u and v; y is column 0, and x is column 6
SUSPECT = (1000, 0.5)  # Re and x of a v that seems to be mistyped


def cavity(reynolds: int) -> pp.Problem:
    return pp.Problem(
        fields=["u", "v", "p"],
        equations=[
            "u*u_x + v*u_y + p_x = laplace(u)/Re",
            "u*v_x + v*v_y + p_y = laplace(v)/Re",
            "u_x + v_y = 0",
        ],
        conditions=["u = 1 at y = 1", "u = 0 elsewhere", "v = 0 on boundary", "p = 0 at x = 0, y = 0"],
        domain={"x": (0, 1), "y": (0, 1)},
        constants={"Re": reynolds},
    )


def differences(solution: pp.Solution, table: np.ndarray, reynolds: int) -> tuple[float, float]:
    """The largest in u along x = 0.5, and in v along y = 0.5."""
    y, x, u, v = table.T[[0, 6, *COLUMNS[reynolds]]]
    sound = [(reynolds, at) != SUSPECT for at in x]
    return (
        np.abs(solution.predict(x=0.5, y=y)["u"] - u).max(),
        np.abs(solution.predict(x=x, y=0.5)["v"] - v)[sound].max(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"the folder that holds {TABLE}")
    parser.add_argument("--reynolds", type=int, nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--max-seconds", type=float, default=1100, help="for each Reynolds number")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--progress", action="store_true")
    args = parser.parse_args()
    table, notes = np.loadtxt(args.data / TABLE), []
    print_header("Re", "Verdict", "Estimate", "Seconds", "Largest difference in u", "in v", "Network")
    for reynolds in args.reynolds:
        solution = best_solution(
            cavity(reynolds), max_seconds=args.max_seconds, seed=args.seed, progress=args.progress
        )
        report, largest = solution.report, [f"{d:.4f}" for d in differences(solution, table, reynolds)]
        estimate = figure(report.estimated_error)
        print_row(reynolds, report.verdict, estimate, f"{report.seconds:.0f}", *largest, report.network)
        notes.append(f"- Re {reynolds}: {report.headline} {report.error_place}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
