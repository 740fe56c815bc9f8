"""Well-posed problems, written as engineers write them, are accepted and keep every condition."""

import math

import pytest
from problem.stating import DISC, LAYERS, K, state

from pinnpoint import ProblemError

SPHERE = {"r": (0, 1), "theta": (0, "pi")}
POLAR = {"r": (0, 1), "theta": (0, 2 * math.pi)}
FLOW = "u*u_x + v*u_y + p_x = 0.1*laplace(u); u*v_x + v*v_y + p_y = 0.1*laplace(v); u_x + v_y = 0"
CHANNEL = "u = y*(1 - y) at x = 0; v = 0 at x = 0; [u, v] = 0 at y = 0; [u, v] = 0 at y = 1"
ELASTIC = {
    "eps": "(grad([u, v]) + transpose(grad([u, v])))/2",
    "sigma": "2*mu*eps + 3*trace(eps)*[[1, 0], [0, 1]]",
}
TIMOSHENKO = "diff(9*(w_x - phi), x) = -1; phi_xx + 9*(w_x - phi) = 0"

# Leaving out any one condition of these must be refused.
MINIMAL = {
    "fin": ("T", "x", "T_xx = 4*(T - 20)", "T = 90 at x = 0; -T_x = 2*(T - 20) at x = 1"),
    "radiating slab": (
        "T",
        "x t",
        "T_t = T_xx",
        "T = 900 at t = 0; T_x = 0 at x = 0; -T_x = 1e-9*T^4 at x = 1",
    ),
    "cylinder": ("T", "r t", "T_t = T_rr + T_r/r", "T = 1 at t = 0; T = 0 at r = 1"),
    "sphere": ("c", "r t", "r^2*c_t = diff(r^2*c_r, r)", "c = 1 at t = 0; c = 0 at r = 1"),
    "disc in polar": (
        "u",
        POLAR,
        "u_rr + u_r/r + diff(u, theta, 2)/r^2 = 0",
        "u = cos(theta) at r = 1; periodic in theta",
    ),
    "ball in spherical": (
        "u",
        SPHERE,
        "diff(r^2*u_r, r) + diff(sin(theta)*u_theta, theta)/sin(theta) = 0",
        "u = cos(theta) at r = 1",
    ),
    "ball, multiplied out": (
        "u",
        SPHERE,
        "sin(theta)*diff(r^2*u_r, r) + diff(sin(theta)*u_theta, theta) = 0",
        "u = cos(theta) at r = 1",
    ),
    "Black-Scholes": (
        "V",
        {"S": (0, 300), "t": (0, 1)},
        "V_t + 0.02*S^2*V_SS + 0.05*S*V_S = 0.05*V",
        "V = max(S - 100, 0) at t = 1; V_S = 1 at S = 300",
    ),
    "cantilever": (
        "w",
        "x",
        "w_xxxx = 1",
        "w = 0 at x = 0; w_x = 0 at x = 0; w_xx = 0 at x = 1; w_xxx = 0 at x = 1",
    ),
    "propped beam": (
        "w",
        "x",
        "diff((1 + x)*w_xx, x, 2) = 1",
        "w = 0 on boundary; w_x = 0 at x = 0; w_xx = 0 at x = 1",
    ),
    "free beam on soil": (
        "w",
        "x",
        "w_xxxx + 9*w = delta(x - 0.5)",
        "w_xx = 0 on boundary; w_xxx = 0 on boundary",
    ),
    "sliding beam": ("w", "x", "w_xxxx = 1", "w_x = 0 on boundary; w = 0 at x = 0; w_xxx = 0 at x = 1"),
    "tip mass": (
        "w",
        "x t",
        "w_tt + w_xxxx = 0",
        "w = x^2 at t = 0; w_t = 0 at t = 0; w = 0 at x = 0; w_x = 0 at x = 0; w_xx = 0 at x = 1; "
        "w_xxx = w_tt at x = 1",
    ),
    "clamped plate": ("w", DISC, "laplace(laplace(w)) = 1", "w = 0 on boundary; dn(w) = 0 on boundary"),
    "supported plate": (
        "w",
        "x y",
        "w_xxxx + 2*w_xxyy + w_yyyy = 1",
        "w = 0 on boundary; laplace(w) = 0 on boundary",
    ),
    "plate with a free edge": (
        "w",
        "x y",
        "laplace(laplace(w)) = 1",
        "w_xx + 0.3*w_yy = 0 at x = 1; w_xxx + 1.7*w_xyy = 0 at x = 1; w = 0 elsewhere; dn(w) = 0 elsewhere",
    ),
    "Timoshenko": (
        "w phi",
        "x",
        TIMOSHENKO,
        "w = 0 at x = 0; phi = 0 at x = 0; phi_x = 0 at x = 1; w_x = phi at x = 1",
    ),
    "mixed Poisson": ("u p q", "x y", "[p, q] = -grad(u); div([p, q]) = 1", "u = 0 on boundary"),
    "mixed heat": ("T q", "x t", "T_t + q_x = 0; q = -T_x", "T = x at t = 0; T = 0 at x = 0; q = 0 at x = 1"),
    "acoustics": (
        "p u",
        "x t",
        "p_t + 4*u_x = 0; u_t + p_x = 0",
        "p = x at t = 0; u = 0 at t = 0; u = 0 at x = 0; p = 2*u at x = 1",
    ),
    "Maxwell": (
        "E Hx Hy",
        "x y t",
        "E_t = Hy_x - Hx_y; Hx_t = -E_y; Hy_t = E_x",
        "E = x*y at t = 0; [Hx, Hy] = 0 at t = 0; E = 0 on boundary",
    ),
    "telegraph": (
        "u",
        "x t",
        "u_tt + u_t = u_xx",
        "u = 0 at t = 0; u_t = 0 at t = 0; u = sin(t) at x = 0; u_t + u_x = 0 at x = 1",
    ),
    "outflow": ("u v p", "x y", FLOW, f"{CHANNEL}; 0.1*dn([u, v]) = p*normal at x = 1"),
    "outlet pressure": ("u v p", "x y", FLOW, f"{CHANNEL}; p = 0 at x = 1; v = 0 at x = 1"),
    "Stokes": (
        "u v p",
        "x y",
        "laplace([u, v]) = grad(p); div([u, v]) = 0",
        "u = 1 at y = 1; u = 0 elsewhere; v = 0 on boundary; p = 0 at x = 0 and y = 0",
    ),
    "Taylor-Green": (
        "u v p",
        "x y t",
        "diff([u, v], t) + dot(grad([u, v]), [u, v]) + grad(p) = laplace([u, v]); div([u, v]) = 0",
        "u = sin(2*pi*y) at t = 0; v = 0 at t = 0; periodic in x, y; p = 0 at x = 0, y = 0",
    ),
    "vorticity": (
        "psi w",
        "x y",
        "laplace(psi) = -w; psi_y*w_x - psi_x*w_y = laplace(w)",
        "psi = 0 on boundary; dn(psi) = where(y >= 1, 1, 0) on boundary",
    ),
    "Cahn-Hilliard": (
        "c mu",
        "x t",
        "c_t = mu_xx; mu = c^3 - c - 0.01*c_xx",
        "c = cos(pi*x) at t = 0; dn(c) = 0 on boundary; dn(mu) = 0 on boundary",
    ),
    "Cahn-Hilliard in one": (
        "c",
        "x t",
        "c_t = laplace(c^3 - c - 0.01*c_xx)",
        "c = cos(pi*x) at t = 0; c_x = 0 on boundary; c_xxx = 0 on boundary",
    ),
    "Blasius": (
        "f",
        {"eta": (0, 10)},
        "diff(f, eta, 3) + f*diff(f, eta, 2)/2 = 0",
        "f = 0 at eta = 0; f_eta = 0 at eta = 0; f_eta = 1 at eta = 10",
    ),
    "KdV on an interval": (
        "u",
        "x t",
        "u_t + u*u_x + u_xxx = 0",
        "u = x*(1 - x)^2 at t = 0; u = 0 on boundary; u_x = 0 at x = 1",
    ),
    "pendulum": (
        "x y lambda",
        "t",
        "x_tt = -lambda*x; y_tt = -lambda*y - 9.8; x^2 + y^2 = 1",
        "x = 1 at t = 0; y = 0 at t = 0; x_t = 0 at t = 0; y_t = 0 at t = 0",
    ),
    "Robertson": (
        "a b c",
        "t",
        "a_t = -0.04*a + 1e4*b*c; b_t = 0.04*a - 1e4*b*c - 3e7*b^2; a + b + c = 1",
        "a = 1 at t = 0; b = 0 at t = 0",
    ),
    "SIR": (
        "S I R",
        "t",
        "S_t = -3*S*I; I_t = 3*S*I - I; R_t = I",
        "S = 0.99 at t = 0; I = 0.01 at t = 0; R = 0 at t = 0",
    ),
    "packed bed": (
        "c q",
        "z t",
        "c_t + c_z + q_t = 0.01*c_zz; q_t = c - q",
        "[c, q] = 0 at t = 0; c - 0.01*c_z = 1 at z = 0; c_z = 0 at z = 1",
    ),
    "Schumann": (
        "F S",
        "x t",
        "F_t + F_x = S - F; S_t = F - S",
        "F = 0 at t = 0; S = 0 at t = 0; F = 1 at x = 0",
    ),
    "counterflow": ("H C", "x", "H_x = C - H; C_x = C - H", "H = 1 at x = 0; C = 0 at x = 1"),
    "eigenvalue": ("u k", "x", "u_xx + k*u = 0; k_x = 0", "u = 0 on boundary; u_x = 1 at x = 0"),
    "given mass": (
        "u",
        "x t",
        "u_t = u_xx",
        "u = 1 at t = 0; u_x = 0 at x = 0; integral(u, x, 0, 1) = exp(-t) at x = 1",
    ),
    "three points": ("u", "x", "u_xxx = 1", "u = 0 on boundary; u = 1 at x = 0.5"),
    "dynamic boundary": (
        "u",
        "x t",
        "u_t = u_xx",
        "u = x at t = 0; u = 0 at x = 0; u_t + dn(u) = 0 at x = 1",
    ),
    "transport": ("u", "x y t", "u_t + u_x - u_y = 0", "u = 0 at t = 0; u = t at x = 0; u = 0 at y = 1"),
    "Graetz": ("T", "x y", "(2 - y^2)*T_x = T_yy", "T = 1 at x = 0; T_y = 0 at y = 0; T = 0 at y = 1"),
    "projectile": ("y", "t", "y_tt = -9.8", "y = 0 at t = 0; y = 0 at t = 1"),
    "periodic in time": (
        "T",
        "x t",
        "T_t = T_xx",
        "periodic in t; T = sin(2*pi*t) at x = 0; T_x = 0 at x = 1",
    ),
    "optimal control": ("y p", "t", "y_t = -p; p_t = -y", "y = 1 at t = 0; p = 0 at t = 1"),
    "Schrödinger": (
        "a b",
        "x t",
        "a_t = -b_xx - (a^2 + b^2)*b; b_t = a_xx + (a^2 + b^2)*a",
        "a = 1/cosh(x) at t = 0; b = 0 at t = 0; periodic in x",
    ),
    "porous medium": (
        "u",
        "x t",
        "u_t = laplace(u^2)",
        "u = max(0.5 - x, 0) at t = 0; dn(u) = 0 on boundary",
    ),
    "p-Laplace": ("u", "x y", "div(sqrt(dot(grad(u), grad(u)))*grad(u)) = 1", "u = 0 on boundary"),
    "pure Neumann": (
        "u",
        "x y",
        "laplace(u) = cos(pi*x)",
        "dn(u) = 0 on boundary; u = 0 at x = 0.5, y = 0.5",
    ),
    "BBM": ("u", "x t", "u_t + u*u_x = u_xxt", "u = sin(pi*x) at t = 0; u = 0 on boundary"),
    "Nernst": ("a b", "t", "a_t = log(a - b); b_t = sqrt(a - b)", "a = 2 at t = 0; b = 1 at t = 0"),
    "nozzle": ("u", "x", "u_xx + diff(where(x < 0.5, 1.5 - x, 1), x)*u_x = 0", "u = x on boundary"),
    "one-sided flux": (
        "u",
        "x t",
        "u_t + diff(where(u > 0, u^2, 0), x) = u_xx",
        "u = x at t = 0; u = x on boundary",
    ),
    "ramp in time": ("u", "t", "u_t = diff(where(t < 0.5, t, 0.5), t)", "u = 0 at t = 0"),
}
# These have a condition that the equations could do without, or one that counting cannot demand.
GENEROUS = {
    "cylinder with its axis": (
        "T",
        "r z",
        "diff(r*T_r, r)/r + T_zz = -1",
        "T_r = 0 at r = 0; T = 0 elsewhere",
    ),
    "Lane-Emden": ("y", "x", "y_xx + 2/x*y_x + y^1.5 = 0", "y = 1 at x = 0; y_x = 0 at x = 0"),
    "Legendre": ("u", {"x": (-1, 1)}, "diff((1 - x^2)*u_x, x) - u = x", ""),
    "call with both ends": (
        "V",
        "S t",
        "V_t + S^2*V_SS = V",
        "V = S at t = 1; V = 0 at S = 0; V = 1 at S = 1",
    ),
    "inviscid Burgers": ("u", "x t", "u_t + u*u_x = 0", "u = sin(2*pi*x) at t = 0; u = 0 on boundary"),
    "shallow water": (
        "h q",
        "x t",
        "h_t + q_x = 0; q_t + diff(q^2/h + 5*h^2, x) = 0",
        "h = where(x < 0.5, 2, 1) at t = 0; q = 0 at t = 0; q = 0 on boundary",
    ),
    "Robertson in full": (
        "a b c",
        "t",
        "a_t = -a; b_t = a - b^2; a + b + c = 1",
        "a = 1 at t = 0; b = 0 at t = 0; c = 0 at t = 0",
    ),
    "three at the outlet": ("u v p", "x y", FLOW, f"{CHANNEL}; p = 0 at x = 1; dn([u, v]) = 0 at x = 1"),
    "boundary layer": (
        "u v",
        "x y",
        "u*u_x + v*u_y = u_yy; u_x + v_y = 0",
        "u = tanh(9*y) at x = 0; [u, v] = 0 at y = 0; u = 1 at y = 1",
    ),
    "Fredholm": ("u", "x", "u = x + integral(x*s*u(s), s, 0, 1)", ""),
    "Abel": ("u", "t", "u + integral(u(s)/sqrt(t - s), s, 0, t) = 1", ""),
    "spreading flow": ("u", {"x": (-1, 1), "t": (0, 1)}, "u_t + x*u_x = 0", "u = x at t = 0"),
}


@pytest.mark.parametrize("name", MINIMAL | GENEROUS)
def test_accepted_with_every_condition(name):
    statement = (MINIMAL | GENEROUS)[name]
    texts = {text.strip() for text in statement[3].split(";") if "=" in text}
    assert {condition.text for condition in state(*statement).system.conditions} == texts


@pytest.mark.parametrize("name", MINIMAL)
def test_refused_without_any_one_condition(name):
    *rest, conditions = MINIMAL[name]
    texts = conditions.split(";")
    for index, text in enumerate(texts):
        others = texts[:index] + texts[index + 1 :]
        if (
            " at " in text
            and any("elsewhere" in other for other in others)
            and name != "plate with a free edge"
        ):
            continue  # `elsewhere` takes its place
        with pytest.raises(ProblemError, match=r"missing|under-determined"):
            state(*rest, ";".join(others))


@pytest.mark.parametrize("mu", [2, K])
def test_elasticity_with_tractions(mu):
    conditions = "[u, v] = 0 at x = 0; dot(sigma, normal) = [1, 0] at x = 1; dot(sigma, normal) = 0 elsewhere"
    system = state("u v", LAYERS, "div(sigma) = 0", conditions, mu=mu, **ELASTIC).system
    for index in range(len(system.geometry.patches)):
        assert sum(index in condition.patches for condition in system.conditions) == 2
    assert len(system.joints) == (4 if mu is K else 0)
