"""Problems with closed-form solutions, and fields written as formulas, for the grid solver's tests."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnpoint.notation import Expr, derivative, field
from pinnpoint.problem import Fields, Problem, Sites, System, evaluate, interior_sites


@dataclass(frozen=True)
class Formulas:
    system: System
    trees: dict[str, Expr]

    def read(self, wanted: Sequence[Expr], points: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
        roots = [derivative(self.trees[slot.data[0]], slot.data[1]) for slot in wanted]
        return list(evaluate(self.system, roots, Sites(points, piece)))


@dataclass(frozen=True)
class Case:
    exact: dict[str, str]
    equations: str  # lists are separated by semicolons
    conditions: str
    domain: dict[str, tuple[float, float]]

    @functools.cached_property
    def problem(self) -> Problem:
        equations, conditions = (text.split("; ") for text in (self.equations, self.conditions))
        return Problem(
            fields=list(self.exact), equations=equations, conditions=conditions, domain=self.domain
        )

    @property
    def system(self) -> System:
        return self.problem.system

    def formulas(self, texts: Sequence[str]) -> Formulas:
        trees = [self.problem.expression(text).item() for text in texts]
        return Formulas(self.system, dict(zip(self.exact, trees, strict=True)))

    def values(self, fields: Fields, sites: Sites | None = None) -> np.ndarray:
        sites = sites or interior_sites(self.system, 4096, np.random.default_rng(1))
        return np.array(fields.read(list(map(field, self.exact)), sites.points, sites.piece))

    @functools.cached_property
    def truth(self) -> Formulas:
        return self.formulas(list(self.exact.values()))

    @functools.cached_property
    def spreads(self) -> np.ndarray:
        return self.values(self.truth).std(axis=1)

    def perturbed(self, size: float, waves: float = 5) -> Formulas:
        """The solution plus an error that meets no condition, as a share of each field's spread."""
        shares = [f"({name} - ({low}))/{high - low}" for name, (low, high) in self.domain.items()]
        texts = []
        for k, (exact, spread) in enumerate(zip(self.exact.values(), self.spreads, strict=True)):
            ripple = "*".join(f"cos({waves + j + k}*{share} + {j + k + 1})" for j, share in enumerate(shares))
            texts.append(f"{exact} + {size * spread}*(0.3 + {ripple})")
        return self.formulas(texts)

    def error(self, fields: Fields) -> np.ndarray:
        return np.sqrt(np.mean((self.values(fields) - self.values(self.truth)) ** 2, axis=1))


X, T = {"x": (0, 1)}, {"t": (0, 1)}
XT, XY = {**X, **T}, {"x": (0, 1), "y": (0, 1)}
RING = {"x": (0, 2 * np.pi), **T}
FLOW = "u*u_x + v*u_y + p_x = 0.1*laplace(u); u*v_x + v*v_y + p_y = 0.1*laplace(v); u_x + v_y = 0"
DECAY = "(5 - sqrt(25 + 4*pi^2))"
WAKE = {"u": f"1 - exp({DECAY}*x)*cos(2*pi*y)", "v": f"{DECAY}/(2*pi)*exp({DECAY}*x)*sin(2*pi*y)"}
WAKE_PRESSURE = f"(1 - exp(2*{DECAY}*x))/2"
VORTEX = {"u": "-cos(x)*sin(y)*exp(-0.2*t)", "v": "sin(x)*cos(y)*exp(-0.2*t)"}
STRESS = "diff(3*u_x + v_y, x) + diff(u_y + v_x, y) = {}; diff(u_y + v_x, x) + diff(u_x + 3*v_y, y) = {}"


def held(exact: dict[str, str], place: str) -> str:
    return "; ".join(f"{name} = {text} {place}" for name, text in exact.items())


CASES = {
    "logistic growth": Case(
        {"N": "1/(1 + 9*exp(-t))"}, "N_t = N*(1 - N)", "N = 0.1 at t = 0", {"t": (0, 12)}
    ),
    "stiff decay": Case({"u": "cos(t)"}, "u_t = -1e6*(u - cos(t)) - sin(t)", "u = 1 at t = 0", {"t": (0, 5)}),
    "oscillator": Case({"u": "sin(30*t)"}, "u_tt = -900*u", "u = 0 at t = 0; u_t = 30 at t = 0", T),
    "algebraic equation": Case(
        {"u": "1/(1 + t)", "w": "1/(1 + t)^2"}, "u_t = -w; w = u^2", "u = 1 at t = 0", T
    ),
    "implicit start": Case(
        {"u": "cos(t)", "v": "sin(t)"}, "u_t = -v; v_t = u", "u + v = 1 at t = 0; u - v^3 = 1 at t = 0", T
    ),
    "switched source": Case(
        {"u": "where(t < 0.4, t, 0.8 - t)"}, "u_t = where(t < 0.4, 1, -1)", "u = 0 at t = 0", T
    ),
    "memory": Case({"u": "sin(t)"}, "u_t + integral(u(s), s, 0, t) = 1", "u = 0 at t = 0", {"t": (0, 4)}),
    "two-point problem in time": Case(
        {"u": "sin(t)"}, "u_tt = -u", "u = 0 at t = 0; u = sin(0.6) at t = 0.6", T
    ),
    "conditions at one end": Case({"u": "cos(9*x)"}, "u_xx = -81*u", "u = 1 at x = 0; u_x = 0 at x = 0", X),
    "radiating end": Case({"u": "2 - x"}, "u_xx = 0", "u = 2 at x = 0; dn(u) = -u^4 at x = 1", X),
    "thin layer": Case({"u": "x - exp((x - 1)*1e4)"}, "u_x - 1e-4*u_xx = 1", "u = 0 on boundary", X),
    "axis of a cylinder": Case(
        {"u": "cos(r)"}, "u_rr + u_r/r = -cos(r) - sin(r)/r", "u = cos(2) at r = 2", {"r": (0, 2)}
    ),
    "decades": Case(
        {"u": "log(r)"}, "diff(r*u_r, r) = 0", "r*u_r = 1 at r = 1e-5; u = 0 at r = 1", {"r": (1e-5, 1)}
    ),
    "two materials": Case(
        {"u": "where(x < 0.5, 10*x, 4.5 + x)"},
        "diff(where(x < 0.5, 1, 10)*u_x, x) = 0",
        "u = 0 at x = 0; u = 5.5 at x = 1",
        X,
    ),
    "loaded beam": Case(
        {"w": "where(x < 0.5, x^2*(1.5 - x), 0.25*(3*x - 0.5))/6"},
        "w_xxxx = delta(x - 0.5)",
        "w = 0 at x = 0; w_x = 0 at x = 0; w_xx = 0 at x = 1; w_xxx = 0 at x = 1",
        X,
    ),
    "Fredholm kernel": Case(
        {"u": "x"}, "u + 9*integral(x*s*u(s), s, 0, 1) - u_xx = 4*x", "u = x on boundary", X
    ),
    "periodic level": Case(
        {"u": "sin(x)"}, "u_xx = -sin(x)", "periodic in x; u = 0 at x = 0", {"x": RING["x"]}
    ),
    "heat": Case(
        {"u": "exp(-t)*cos(x)"}, "u_t = u_xx", "u = cos(x) at t = 0; u_x = 0 at x = 0; u_t = -u at x = 1", XT
    ),
    "heat as a pair": Case(
        {"u": "exp(-t)*cos(x)", "q": "exp(-t)*sin(x)"},
        "u_t = -q_x; q = -u_x",
        "u = cos(x) at t = 0; q = 0 at x = 0; u = exp(-t)*cos(1) at x = 1",
        XT,
    ),
    "heat with memory": Case(
        {"u": "cos(t)*sin(pi*x)"},
        "u_t + integral(u(x, s), s, 0, t) = 0.1*(u_xx + pi^2*u)",
        "u = sin(pi*x) at t = 0; u = 0 on boundary",
        XT,
    ),
    "viscous front": Case(
        {"u": "0.2 - tanh(150*(x - 0.4 - 0.2*t))"},
        "u_t + u*u_x = u_xx/300",
        "u = 0.2 - tanh(150*(x - 0.4)) at t = 0; u = 1.2 at x = 0; u = -0.8 at x = 1",
        XT,
    ),
    "inflow": Case(
        {"u": "sin(4*(x - t))"}, "u_t + u_x = 0", "u = sin(4*x) at t = 0; u = sin(4*(x - t)) on boundary", XT
    ),
    "outflow at both ends": Case(
        {"u": "sin(x*exp(-t))"}, "u_t + x*u_x = 0", "u = sin(x) at t = 0", {"x": (-2, 2), **T}
    ),
    "rarefaction": Case(
        {"u": "(1 + x)/(1 + t)"}, "u_t + u*u_x = 0", "u = 1 + x at t = 0; u = 1/(1 + t) at x = 0", XT
    ),
    "acoustics": Case(
        {"p": "cos(3*(x - t))", "u": "cos(3*(x - t))"},
        "p_t + u_x = 0; u_t + p_x = 0",
        "p = cos(3*x) at t = 0; u = cos(3*x) at t = 0; u = cos(3*t) at x = 0; p = u at x = 1",
        XT,
    ),
    "periodic transport": Case(
        {"u": "sin(x - 9*t)"}, "u_t + 9*u_x = 0", "u = sin(x) at t = 0; periodic in x", RING
    ),
    "dispersion": Case({"u": "sin(x + t)"}, "u_t + u_xxx = 0", "u = sin(x) at t = 0; periodic in x", RING),
    "mixed derivative": Case(
        {"u": "sin(x - t/2)"}, "u_t + u_x = u_xxt", "u = sin(x) at t = 0; periodic in x", RING
    ),
    "Schrodinger": Case(
        {"u": "cos(x + t)", "v": "sin(x + t)"},
        "u_t + v_xx + 2*(u^2 + v^2)*v = 0; v_t - u_xx - 2*(u^2 + v^2)*u = 0",
        "u = cos(x) at t = 0; v = sin(x) at t = 0; periodic in x",
        RING,
    ),
    "vibrating beam": Case(
        {"w": "sin(pi*x)*cos(pi^2*t)"},
        "w_tt + w_xxxx = 0",
        "w = sin(pi*x) at t = 0; w_t = 0 at t = 0; w = 0 on boundary; w_xx = 0 on boundary",
        XT,
    ),
    "periodic in time": Case(
        {"u": "exp(-x)*cos(2*t - x)"},
        "u_t = u_xx",
        "periodic in t; u = exp(-x)*cos(2*t - x) on boundary",
        {**X, "t": (0, np.pi)},
    ),
    "insulated square": Case(
        {"u": "cos(pi*x)*cos(pi*y)"},
        "laplace(u) = -2*pi^2*cos(pi*x)*cos(pi*y)",
        "dn(u) = 0 on boundary; u = 1 at x = 0, y = 0",
        XY,
    ),
    "disc": Case(
        {"u": "1 + r*cos(a)"},
        "u_rr + u_r/r + u_aa/r^2 = 0",
        "periodic in a; u = 1 + cos(a) at r = 1",
        {"r": (0, 1), "a": RING["x"]},
    ),
    "layered square": Case(
        {"u": "where(x < 0.5, 10, 1)*sinh(x - 0.5)*cos(y)"},
        "div(where(x < 0.5, 1, 10)*grad(u)) = 0",
        "u = where(x < 0.5, 10, 1)*sinh(x - 0.5)*cos(y) on boundary",
        XY,
    ),
    "steady transport": Case(
        {"u": "sin(2*x - y)"}, "u_x + 2*u_y = 0", "u = -sin(y) at x = 0; u = sin(2*x) at y = 0", XY
    ),
    "clamped plate": Case(
        {"w": "x*exp(x)*sin(y)"},
        "laplace(laplace(w)) = 0",
        "w = x*exp(x)*sin(y) on boundary; dn(w) = dn(x*exp(x)*sin(y)) on boundary",
        XY,
    ),
    "elastic block": Case(
        {"u": "x^2*y", "v": "sin(x)"},
        STRESS.format("6*y", "4*x - sin(x)"),
        "u = 0 at x = 0; v = 0 at x = 0; 3*u_x + v_y = 6*y at x = 1; u_y + v_x = 1 + cos(1) at x = 1; "
        "u_x + 3*v_y = 0 at y = 0; u_y + v_x = x^2 + cos(x) at y = 0; "
        "u_x + 3*v_y = 2*x at y = 1; u_y + v_x = x^2 + cos(x) at y = 1",
        XY,
    ),
    "free elastic block": Case(
        {"u": "3*x", "v": "-y"},
        STRESS.format(0, 0),
        "dot(normal, [3*u_x + v_y - 8, u_y + v_x]) = 0 on boundary; "
        "dot(normal, [u_y + v_x, u_x + 3*v_y]) = 0 on boundary; "
        "u = 0 at x = 0, y = 0; v = 0 at x = 0, y = 0; v = 0 at x = 1, y = 0",
        XY,
    ),
    "wake": Case(
        {**WAKE, "p": WAKE_PRESSURE}, FLOW, f"{held(WAKE, 'on boundary')}; p = 0 at x = 0, y = 0", XY
    ),
    "periodic wake": Case(
        {**WAKE, "p": WAKE_PRESSURE},
        FLOW,
        f"{held(WAKE, 'on boundary')}; periodic in y; p = 0 at x = 0, y = 0",
        XY,
    ),
    "open wake": Case(
        {**WAKE, "p": WAKE_PRESSURE},
        FLOW,
        "; ".join(f"u = {WAKE['u']} at {face}" for face in ("x = 0", "y = 0", "y = 1"))
        + f"; p = {WAKE_PRESSURE} at x = 1; v = {WAKE['v']} on boundary",
        XY,
    ),
    "wake with a spare pressure": Case(
        {**WAKE, "p": WAKE_PRESSURE}, FLOW, f"{held(WAKE, 'on boundary')}; p = {WAKE_PRESSURE} at x = 1", XY
    ),
    "vortex": Case(
        {**VORTEX, "p": "(2 - cos(2*x) - cos(2*y))*exp(-0.4*t)/4"},
        FLOW.replace("u*u_x", "u_t + u*u_x").replace("u*v_x", "v_t + u*v_x"),
        f"{held(VORTEX, 'on boundary')}; {held(VORTEX, 'at t = 0')}; p = 0 at x = 0, y = 0",
        {**XY, **T},
    ),
    "membrane": Case(
        {"u": "sin(3*x)*sin(4*y)*cos(5*t)"},
        "u_tt = laplace(u)",
        "u = sin(3*x)*sin(4*y)*cos(5*t) on boundary; u = sin(3*x)*sin(4*y) at t = 0; u_t = 0 at t = 0",
        {**XY, **T},
    ),
    "rotation": Case(
        {"u": "x*cos(t) + y*sin(t)"},
        "u_t - y*u_x + x*u_y = 0",
        "u = x at t = 0; u = x*cos(t) + y*sin(t) on boundary",
        {"x": (-1, 1), "y": (-1, 1), **T},
    ),
    "cube": Case(
        {"u": "exp(x)*sin(y)*z"}, "laplace(u) = 0", "u = exp(x)*sin(y)*z on boundary", {**XY, "z": (0, 1)}
    ),
    "cooling cube": Case(
        {"u": "exp(-3*t)*cos(x + y + z)"},
        "u_t = laplace(u)",
        "u = exp(-3*t)*cos(x + y + z) on boundary; u = cos(x + y + z) at t = 0",
        {**XY, "z": (0, 1), **T},
    ),
}
