"""Solve a problem on each public mesh file, each in its own process, and print time and peak memory.

python benchmarks/galerkin_meshes.py MESH_FOLDER [FILE ...] [--tol X] [--method collocation]
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pinnpoint as pp

HEAT = {"fields": ["T"], "equations": ["div(k*grad(T)) + q = 0"]}
PROBLEMS = {
    "annulus.msh": {"conditions": ["T = 0 on exter", "T = 1 on inter"], "constants": {"k": 1, "q": 0}},
    "mixedtriquad.msh": {"conditions": ["T = 0 on boundary"], "constants": {"k": 1, "q": 1}},
    "insulated-2.2.msh": {
        "conditions": ["k*dn(T) = 7*(293 - T) on convection"],
        "constants": {"k": {"wire": 101, "insulation": 11}, "q": {"wire": 5, "insulation": 0}},
    },
    "compact_tension.inp": {
        "conditions": ["T = 1 on Hole", "T = 0 on Symmetry", "dn(T) = 0 elsewhere"],
        "constants": {"k": 1, "q": 0},
    },
    "square_1e2_pcs_0_ts_1_t_1.000000.vtu": {
        "conditions": ["T = x*y on boundary"],
        "constants": {"k": 1, "q": 1},
    },
    "plate_holes.STL": {
        "conditions": ["k*dn(T) = 1e-5*(300 + y/3 - T) on boundary"],
        "constants": {"k": 0.2, "q": 0},
    },
    # A divertor monoblock of tungsten, copper and CuCrZr: 10 MW/m^2 on top, and water in the pipe.
    "mesh_domains.xdmf": {
        "conditions": ["k*dn(T) = 1e7 on tag_9", "k*dn(T) = 7e4*(323 - T) on tag_10", "dn(T) = 0 elsewhere"],
        "constants": {"k": {"tag_6": 120, "tag_7": 350, "tag_8": 320}, "q": 0},
    },
}


def solved(path: Path, settings: dict) -> str:
    problem = pp.Problem(**HEAT, **PROBLEMS[path.name], domain={"mesh": str(path)})
    try:
        report = pp.solve(problem, progress=False, **settings).report
    except pp.NotConverged as stopped:
        report = stopped.solution.report
    usage = resource.getrusage(resource.RUSAGE_SELF)
    parts = ", ".join(f"{name} {value:.1e}" for name, value in report.error_parts.items())
    return (
        f"{path.name}: {report.seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
        f"{usage.ru_maxrss / 2**20:.2f} GB\n    {report.headline}\n    {report.network}; {parts}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", help=f"of {', '.join(PROBLEMS)}; all by default")
    parser.add_argument("--tol", type=float, default=1e-3)
    parser.add_argument("--method", default="galerkin")
    parser.add_argument("--max-seconds", type=float, default=300)
    args = parser.parse_args()
    settings = {"tol": args.tol, "method": args.method, "max_seconds": args.max_seconds}
    for name in args.files or PROBLEMS:
        with ProcessPoolExecutor(1) as process:
            print(process.submit(solved, args.folder / name, settings).result(), flush=True)


if __name__ == "__main__":
    main()
