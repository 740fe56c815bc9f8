"""The estimated error against the true one, over cases, seeds and deliberately short budgets.

A case is NAME.toml, NAME.json and NAME.truth.csv. Each run is added to the CSV file, and those that
are there already are not repeated. Without --cases, the table and the plot come from that file alone.

    python benchmarks/calibration.py runs.csv --cases CASES --plot calibration.png
"""

import argparse
import contextlib
import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_solution, figure, print_header, print_row, true_error
from matplotlib.figure import Figure

import pinnpoint as pp

GROUPS = ("core", "geometry", "hard")
HOPELESS = 0.1  # larger errors are all alike
FLOORS = 3  # an error under this many times the reference's own cannot be judged
FACTOR = 2
FULL_BUDGET = 300.0


def flag_settings(flags: list[str]) -> dict:
    """Flags with values, as arguments of `solve`."""
    settings = {}
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
        settings[flag.removeprefix("--").replace("-", "_")] = value
    return settings


def precision(column: pd.Series) -> float:
    """The most that printing can have changed a column of numbers, as an RMS over its standard deviation."""
    digits = max(len(Decimal(text).as_tuple().digits) for text in column)
    values = column.astype(float).to_numpy()
    return 5 * 10.0**-digits * np.sqrt(np.mean(values**2)) / values.std()


def run(case: Path, wanted: dict, seed: int, budget: float) -> dict:
    table, fields = pd.read_csv(case.with_suffix(".truth.csv"), dtype=str), wanted["fields"]
    points = {name: column.astype(float).to_numpy() for name, column in table.items()}
    truth = {name: points.pop(name) for name in fields}
    settings = {"tol": wanted.get("tol", 1e-3), "seed": seed, "max_seconds": budget, "progress": False}
    solution = best_solution(pp.Problem.from_file(case), **settings | flag_settings(wanted.get("flags", [])))
    report = solution.report
    # A truth file may leave fields out, and the estimate is to be of the same ones.
    estimates = [report.field_errors.get(name, np.nan) for name in fields]
    partial = report.estimated_error is not None and len(fields) < len(solution.problem.fields)
    return {
        **{"case": case.stem, "group": wanted["group"], "seed": seed, "budget": budget, "tol": report.tol},
        **{"verdict": report.verdict, "seconds": report.seconds},
        "estimate": np.max(estimates) if partial else report.estimated_error,
        "error": true_error(solution.predict(points), truth),
        "resolution": max(FLOORS * wanted.get("floor", 0), *(precision(table[name]) for name in fields)),
    }


def collect(args: argparse.Namespace) -> None:
    earlier = pd.read_csv(args.csv).itertuples() if args.csv.exists() else ()
    verdicts = {(row.case, row.seed, row.budget): row.verdict for row in earlier}
    names = args.names or sorted(path.name.split(".")[0] for path in args.cases.glob("*.truth.csv"))
    cases = {name: json.loads((args.cases / f"{name}.json").read_text()) for name in names}
    for seed in range(args.seeds):
        for name, wanted in cases.items():
            for budget in sorted(args.budgets + [FULL_BUDGET] * args.full) * (wanted["group"] in GROUPS):
                if (name, seed, budget) not in verdicts:
                    row = run(args.cases / f"{name}.toml", wanted, seed, budget)
                    pd.DataFrame([row]).to_csv(args.csv, mode="a", header=not args.csv.exists(), index=False)
                    verdicts[name, seed, budget] = row["verdict"]
                    errors = f"estimate {figure(row['estimate'])}, true {figure(row['error'])}"
                    print(f"{name}, seed {seed}, {budget:g} s: {row['verdict']}, {errors}", file=sys.stderr)
                if verdicts[name, seed, budget] == "verified":
                    break  # more time would give the same run again, and count it twice


def summary(runs: pd.DataFrame) -> list:
    judged = runs[runs.error >= runs.resolution]
    useful = judged[judged.error < HOPELESS]
    ratios = (useful.estimate / useful.error).dropna()
    close, verified = ratios.between(1 / FACTOR, FACTOR), judged[judged.verdict == "verified"]
    return [
        *(len(runs), len(runs) - len(judged), len(judged) - len(useful), len(useful) - len(ratios)),
        f"{close.sum()} of {len(close)} ({close.mean():.1%})" if len(close) else "",
        f"{ratios.min():.2f} to {ratios.max():.2f}" if len(close) else "",
        (runs.verdict == "verified").sum(),
        f"{(verified.error / verified.tol).max():.2f}" if len(verified) else "",
    ]


def tabulate(runs: pd.DataFrame) -> None:
    print_header(
        *("Cases", "Runs", "Finer than the reference", f"Error over {HOPELESS}", "Others with no estimate"),
        *(f"Within a factor of {FACTOR}", "Estimate over truth", "Verified", "Their worst error over tol"),
    )
    for name, own in [*runs.groupby("group"), ("all", runs)]:
        print_row(name, *summary(own))
    print(f"\n{runs.estimate.isna().sum()} of all {len(runs)} runs gave no estimate.")
    useful = runs[(runs.error >= runs.resolution) & (runs.error < HOPELESS)]
    for row in useful[~(useful.estimate / useful.error).between(1 / FACTOR, FACTOR)].itertuples():
        estimate = figure(None if np.isnan(row.estimate) else row.estimate)
        print(f"- {row.case}, seed {row.seed}, {row.budget:g} s: estimate {estimate}, true {row.error:.1e}")


def plot(runs: pd.DataFrame, path: Path) -> None:
    shown = runs[(runs.error >= runs.resolution) & np.isfinite(runs.error) & (runs.estimate > 0)]
    ends = np.array([min(1e-4, shown.error.min(), shown.estimate.min()) / 3, 10])
    page = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = page.add_subplot(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.fill_between(ends, ends / FACTOR, ends * FACTOR, color="0.88", label=f"within a factor of {FACTOR}")
    axes.axvline(HOPELESS, color="0.6", linestyle=":")
    verified = shown.verdict == "verified"
    for label, own, marker in (("not verified", shown[~verified], "x"), ("verified", shown[verified], "o")):
        axes.plot(own.error, own.estimate, marker, markersize=3.5, alpha=0.7, label=label)
    axes.set(xlabel="true error", ylabel="estimated error")
    axes.legend(frameon=False, loc="upper left")
    page.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="the runs, one in each row")
    parser.add_argument("--cases", type=Path, help="the folder of cases to run")
    parser.add_argument("--names", nargs="+", help="only these cases")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budgets", type=float, nargs="+", default=[0.3, 1.0, 3.0], help="in seconds")
    parser.add_argument("--full", action="store_true", help=f"add a budget of {FULL_BUDGET:g} s")
    parser.add_argument("--plot", type=Path, help="a PNG or SVG file to draw")
    args = parser.parse_args()
    if args.cases:
        collect(args)
    runs = pd.read_csv(args.csv)
    tabulate(runs)
    if args.plot:
        plot(runs, args.plot)


if __name__ == "__main__":
    main()
