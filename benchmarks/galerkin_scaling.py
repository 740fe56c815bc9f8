"""CPU time and peak memory of one Gauss-Newton step over all the nodes, as the mesh grows.

python benchmarks/galerkin_scaling.py
"""

import argparse
import time
import tracemalloc

import numpy as np

import pinnpoint as pp
from pinnpoint.classical.fem.form import weak_form
from pinnpoint.classical.fem.levels import Level, Levels
from pinnpoint.classical.fem.steady import Accuracy
from pinnpoint.optimize import GaussNewton, Machine, Objective
from pinnpoint.terms.galerkin import NodalValues, WeakBlock
from pinnpoint.terms.galerkin_misfits import plain, whitened

PROBLEM = pp.Problem(
    fields=["u"],
    equations=["laplace(u) = exp(x*y*z)"],
    conditions=["u = 0 on boundary"],
    domain={"x": (0, 1), "y": (0, 1), "z": (0, 1)},
)
STEPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells-per-side", type=int, nargs="+", default=[16, 22, 30, 40])
    args = parser.parse_args()
    small = {"element": "P1", "pin_mesh": True, "steps": 1, "verify": False}
    model = pp.solve(PROBLEM, method="galerkin", **small).windows[0].fields.model
    levels = Levels(weak_form(PROBLEM.system), correcting=False)
    print(f"{model.ansatz.network.size} weights")
    print("     loss     cells  unknowns   s/step      MB  us/unknown  kB/unknown")
    for count in args.cells_per_side:
        answer = levels.solve(Level(PROBLEM.system.geometry.mesh(1 / count), 1, None), Accuracy())
        for misfit in (whitened, plain):
            block = WeakBlock(
                NodalValues.of(answer, model.ansatz), misfit(answer, answer.spreads()), Machine()
            )
            optimizer, here, seconds = GaussNewton(), Objective([block]).at(model.weights), []
            for _ in range(STEPS):
                began = time.process_time()
                here = optimizer.step(here)
                seconds.append(time.process_time() - began)
            tracemalloc.start()
            optimizer.step(here)
            peak, step, unknowns = (
                tracemalloc.get_traced_memory()[1],
                np.median(seconds),
                answer.discrete.free,
            )
            tracemalloc.stop()
            print(
                f"{misfit.__name__:>9} {len(answer.level.mesh.cells):9,} {unknowns:9,} {step:8.2f} "
                f"{peak / 1e6:7.0f} {1e6 * step / unknowns:11.1f} {peak / 1e3 / unknowns:11.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
