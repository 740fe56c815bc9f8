"""The stress concentration at a hole in a plate under tension, by both methods. Kirsch's value is 3.

A quarter of the plate is solved. Its outer edges carry the stresses of the infinite plate.

    python benchmarks/galerkin_hole.py
"""

import argparse

import pinnpoint as pp

STRESS = "[[sxx, sxy], [sxy, syy]]"
PROBLEM = pp.Problem(
    fields=["u", "v"],
    equations=[f"div({STRESS}) = [0, 0]"],
    conditions=[
        *("u = 0 at x = 0", "sxy = 0 at x = 0", "v = 0 at y = 0", "sxy = 0 at y = 0"),
        *("sxx = kxx at x = 0.04", "sxy = kxy at x = 0.04", "syy = kyy at y = 0.04", "sxy = kxy at y = 0.04"),
        f"dot({STRESS}, normal) = [0, 0] on hole",
    ],
    domain={"shape": "plate - hole"},
    shapes={"plate": {"box": [[0, 0], [0.04, 0.04]]}, "hole": {"ball": [0, 0], "radius": 0.01}},
    constants={
        **{"E": 2e11, "nu": 0.3, "S": 1e8, "q": "0.01^2/(x^2 + y^2)", "a": "atan2(y, x)"},
        "sxx": "E/(1 - nu^2)*(u_x + nu*v_y)",
        "syy": "E/(1 - nu^2)*(v_y + nu*u_x)",
        "sxy": "E/(2 + 2*nu)*(u_y + v_x)",
        "kxx": "S*(1 - q*(1.5*cos(2*a) + cos(4*a)) + 1.5*q^2*cos(4*a))",
        "kyy": "S*(-q*(0.5*cos(2*a) - cos(4*a)) - 1.5*q^2*cos(4*a))",
        "kxy": "S*(-q*(0.5*sin(2*a) + sin(4*a)) + 1.5*q^2*sin(4*a))",
    },
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["galerkin", "collocation"])
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for method in args.methods:
        for seed in range(args.seeds):
            solution = pp.solve(PROBLEM, method=method, tol=args.tol, seed=seed, progress=False)
            factor = float(solution.evaluate("sxx/S", x=0, y=0.01))
            print(
                f"{method:12} seed {seed} {solution.report.seconds:6.1f} s  {factor:.4f} "
                f"({factor / 3 - 1:+.2%})  {solution.report.headline}",
                flush=True,
            )


if __name__ == "__main__":
    main()
