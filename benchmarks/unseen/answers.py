"""The answers to the problems in this folder, none of them from pinnpoint.

Each function has its file's name, takes the coordinates, and gives the fields: NaN outside the domain.
"""

import numpy as np
from scipy import special
from scipy.integrate import solve_ivp


def tumbling_satellite(t):
    def rates(_, spin):
        p, q, r = spin
        return -60 * q * r / 120, 140 * r * p / 200, -80 * p * q / 260

    path = solve_ivp(rates, (0, 400), [0.02, 0.6, 0.005], "DOP853", dense_output=True, rtol=1e-13, atol=1e-15)
    return dict(zip("pqr", path.sol(t), strict=True))


def rectifier(t):
    def current(t, v):
        """The diode's equation, solved by Wright's omega function."""
        drop = 12 * np.sin(100 * np.pi * t) - v + 2e-8
        return 0.045 / 2 * special.wrightomega(drop / 0.045 + np.log(2e-8 / 0.045)) - 1e-8

    def rate(t, v):
        return (current(t, v) - v / 220) / 470e-6

    path = solve_ivp(rate, (0, 0.1), [0], "DOP853", dense_output=True, rtol=1e-12, atol=1e-13, max_step=5e-5)
    v = path.sol(t)[0]
    return {"v": v, "i": current(t, v)}


def tracer_column(x, t):
    """Ogata and Banks's half-infinite column. Less than 1e-15 of the tracer reaches x = 1."""
    behind, mirrored = ((x + sign * 1e-5 * t) / np.sqrt(4e-8 * t) for sign in (-1, 1))
    return {"c": 125 * (special.erfc(behind) + np.exp(-(behind**2)) * special.erfcx(mirrored))}


def acoustic_duct(x, y):
    k, r, angle = 2 * np.pi * 8330 / 343, np.hypot(x, y), np.arctan2(y, x)
    first, third = (special.jv(order, k * r) / special.jv(order, k * 0.1) for order in (1, 3))
    return {"p": np.where(r <= 0.1, 2 * third * np.cos(3 * angle) + first * np.sin(angle), np.nan)}


def contact_edge(x, y):
    return {"V": 0.05 * np.sqrt((x + 1j * y) / 2e-4).imag}


def rail(x):
    """Four exponentials on each stretch between the ends, the loads and the joint."""
    rigidity, load = 6.4e6, 1.1e5
    edges, beds = np.array([0, 18.5, 20, 21, 40]), np.array([2e7, 2e7, 1.5e8, 1.5e8])
    roots = (beds[:, None] / (4 * rigidity)) ** 0.25 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    origins = np.where(roots.real > 0, edges[1:, None], edges[:-1, None])  # so that none exceeds 1

    def row(stretch, at, order):
        own = roots[stretch] ** order * np.exp(roots[stretch] * (at - origins[stretch]))
        return np.kron(np.eye(4)[stretch], own)

    rows = [row(stretch, at, order) for stretch, at in ((0, 0), (3, 40)) for order in (0, 2)]
    jumps = [0.0] * 4
    for stretch, force in ((1, load), (2, 0), (3, load)):
        at = edges[stretch]
        rows += [row(stretch, at, order) - row(stretch - 1, at, order) for order in range(4)]
        jumps += [0, 0, 0, -force / rigidity]
    amplitudes = np.linalg.solve(rows, jumps).reshape(4, 4)
    own = np.searchsorted(edges[1:-1], x)
    return {"w": (amplitudes[own] * np.exp(roots[own] * (x[:, None] - origins[own]))).sum(axis=1).real}


def solitary_wave(x, t):
    """On an endless canal. At the ends of this one, the wave is under 1e-8 of its height."""
    speed, k = 1.15 * np.sqrt(9.81), np.sqrt(0.9 / 4.6)
    return {"e": 0.3 / np.cosh(k * (x - 25 - speed * t)) ** 2}


def drifting_eddy(x, y, t):
    age, along = t + 8, x - 0.002 * t
    spin = 192 / age**2 * np.exp(-(along**2 + y**2) / (4e-6 * age))
    return {"u": 0.002 - spin * y, "v": spin * along, "p": -1e-3 * age * spin**2}


def coagulation(v, t):
    """For unbounded volumes. Under 1e-8 of the particles grow beyond v = 3."""
    left = 2 / (2 + 1e-3 * t)
    return {"n": 2e7 * left**2 * np.exp(-20 * left * v)}


def optimal_control(t, **state):
    """exp(-J) diffuses backward in time from two Gaussians."""
    variance = 1 - t / 2
    squares = [sum((axis - goal) ** 2 for axis in state.values()) for goal in (-0.4, 0.4)]
    return {"J": -np.log(sum(np.exp(-square / (2 * variance)) for square in squares) / (16 * variance**3))}
