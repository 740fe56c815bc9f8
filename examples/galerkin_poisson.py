"""Galerkin training on a pinned mesh: -laplace(u) = 2 pi^2 sin(pi x) sin(pi y) on the unit square.

    python examples/galerkin_poisson.py
    python examples/galerkin_poisson.py --plain --width 64 --depth 3 --adam-steps 8000 --lbfgs-steps 300

The first uses pinnpoint's own optimizer and network. The second uses the settings that TensorMesh documents.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pinnpoint as pp

PROBLEM = pp.Problem(
    fields=["u"],
    equations=["-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)"],
    conditions=["u = 0 on boundary"],
    domain={"x": (0, 1), "y": (0, 1)},
)
EXACT = "sin(pi*x)*sin(pi*y)"
# The report divides errors by the field's standard deviation. This turns them into relative L2 errors.
TO_RELATIVE = np.sqrt(1 / 4 - 16 / np.pi**4) / np.sqrt(1 / 4)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cpu", help='"cpu", or a JAX device such as "gpu"')
    parser.add_argument("--mesh-size", type=float, default=0.05)
    parser.add_argument(
        "--adam-steps", type=int, help="with this or --lbfgs-steps: Adam at 1e-3, then L-BFGS"
    )
    parser.add_argument("--lbfgs-steps", type=int)
    parser.add_argument("--width", type=int)
    parser.add_argument("--depth", type=int)
    parser.add_argument(
        "--plain", action="store_true", help="train on |K u - F|^2 / |F|^2, without whitening"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("galerkin_poisson.png"))
    return parser.parse_args()


def train(args: argparse.Namespace) -> pp.Solution:
    classical = args.adam_steps is not None or args.lbfgs_steps is not None
    try:
        return pp.solve(
            PROBLEM,
            method="galerkin",
            element="P1",
            mesh_size=args.mesh_size,
            pin_mesh=True,
            tol=0.03,  # from the exact solution: most of this is the mesh's own error
            fem_tol=2.5e-4,  # from the finite-element solution
            whiten=not args.plain,
            adam_steps=args.adam_steps,
            lbfgs_steps=args.lbfgs_steps,
            learning_rate=1e-3 if classical else None,
            width=args.width,
            depth=args.depth,
            device=args.device,
            seed=args.seed,
        )
    except pp.NotConverged as stopped:
        return stopped.solution


def plot(report: pp.Report, exact: np.ndarray, learned: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(15, 3.6))
    figure.subplots_adjust(left=0.04, right=0.96, bottom=0.14, wspace=0.3)
    history, *panels = figure.subplots(1, 4)
    steps = [record.step for record in report.history]
    (name,) = report.history[0].losses
    history.semilogy(steps, [np.sqrt(record.losses[name]) for record in report.history], label=name)
    history.semilogy(
        steps, [TO_RELATIVE * r.estimated_error for r in report.history], label="relative L2 error"
    )
    history.set(xlabel="step", title="training")
    history.legend()
    fields = {"exact": exact, "learned": learned, "learned - exact": learned - exact}
    for axes, (title, values) in zip(panels, fields.items(), strict=True):
        reach = np.abs(values).max()
        colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if "-" in title else {}
        figure.colorbar(axes.imshow(values, origin="lower", extent=(0, 1, 0, 1), **colours))
        axes.set(title=title, xlabel="x", ylabel="y")
    figure.savefig(path, dpi=110)


def main() -> None:
    args = arguments()
    solution = train(args)
    axis = (np.arange(151) + 0.5) / 151
    exact, learned = (solution.evaluate(text, x=axis, y=axis[:, None]) for text in (EXACT, "u"))
    plot(solution.report, exact, learned, args.out)
    print(solution.report.headline)
    print(f"from the exact solution: {np.linalg.norm(learned - exact) / np.linalg.norm(exact):.3e}")
    print(f"from the finite-element solution: {TO_RELATIVE * solution.report.error_parts['network']:.3e}")
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
