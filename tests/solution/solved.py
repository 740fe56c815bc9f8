"""Small problems with closed forms, each solved once for the tests of solutions, output and the command."""

import functools

import numpy as np

import pinnpoint as pp

HEAT = {
    "fields": ["u"],
    "equations": ["u_t = k*u_xx"],
    "conditions": ["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
    "domain": {"x": (0, 1), "t": (0, 1)},
    "constants": {"k": 0.1},
}
PROBLEMS = {
    "heat": HEAT,
    "spring": {
        "fields": ["u", "v"],
        "equations": ["u_t = v", "v_t = -u"],
        "conditions": ["u = 1 at t = 0", "v = 0 at t = 0"],
        "domain": {"t": (0, 4)},
        "solver": {"windows": 2},
    },
    # Time runs back from a final value, so the standard form's clock differs from the user's.
    "backward": {
        "fields": ["u"],
        "equations": ["u_t = u"],
        "conditions": ["u = 1 at t = 2"],
        "domain": {"t": (1, 2)},
    },
    "plate": {
        "fields": ["u"],
        "equations": ["laplace(u) = 0"],
        "conditions": ["u = x*y + x on boundary"],
        "domain": {"shape": "plate - hole"},
        "shapes": {"plate": {"box": [[0, 0], [2, 1]]}, "hole": {"ball": [0.5, 0.5], "radius": 0.25}},
    },
    "wall": {
        "fields": ["T"],
        "equations": ["diff(k*T_x, x) = 0"],
        "conditions": ["T = 0 at x = 0", "T = 5 at x = 2"],
        "domain": {"x": (0, 2)},
        "constants": {"k": "where(x < 1, 1, 4)"},
    },
}


def heat(x, t):
    return np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t)


@functools.cache
def solved(name):
    return pp.solve(pp.Problem(**PROBLEMS[name]), tol=1e-3 if name == "plate" else 1e-4, progress=False)


def barely_trained(problem, **settings):
    """A solution after a step or two, whatever its verdict."""
    try:
        return pp.solve(problem, **{"steps": 1, "tol": 1e-9, "progress": False} | settings)
    except pp.NotConverged as failure:
        return failure.solution
