"""`Problem` as a value: the same from a file, from Python, after saving, and under other names."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from problem.stating import Known, state

from pinnpoint import Problem
from pinnpoint.problem import evaluate
from pinnpoint.problem.evaluation import probe_sites

FILE = """fields = ["u"]
equations = ["u_t + u*u_x = nu*u_xx"]
conditions = ["u = -sin(pi*x) at t = 0", "u = 0 on boundary"]
[domain]
x = [-1, 1]
t = [0, 1]
[constants]
nu = "0.01/pi"
"""


def burgers(**changes):
    tables = {
        "fields": ("u",),
        "equations": "u_t + u*u_x = nu*u_xx",
        "conditions": ["u = -sin(pi*x) at t = 0", "u = 0 on boundary"],
        "domain": {"x": np.array([-1, 1]), "t": (0, np.float32(1))},
        "constants": {"nu": "0.01/pi"},
    }
    return Problem(**tables | changes)


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), FILE.replace("-sin", "−sin")])
def test_both_forms_build_equal_objects(tmp_path, text):
    (tmp_path / "p.toml").write_bytes(text.encode())
    assert {Problem.from_file(tmp_path / "p.toml")} == {burgers()}


def test_saved_tables_give_the_same_problem():
    problem = burgers(solver={"tol": 1e-5})
    assert Problem.from_saved(problem.to_dict(), problem.to_arrays(), None) == problem


def test_a_problem_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(burgers())) == burgers()


def test_settings_are_no_part_of_what_is_stated():
    assert burgers(solver={"seed": 1}).same_as(burgers())
    assert burgers(solver={"seed": 1}) != burgers()
    assert not burgers(constants={"nu": 0.1}).same_as(burgers())


def test_changing_the_arguments_afterwards_changes_nothing():
    problem = burgers(constants=(constants := {"nu": 1}))
    constants["nu"] = 2
    problem.to_dict()["constants"]["nu"] = 3
    assert problem.to_dict()["constants"] == {"nu": 1}


@pytest.mark.parametrize("names", ["T_a depth lambda", "α ξ E", "delta e gamma", "I S sin"])
def test_renamed_variables_give_the_same_problem(names):
    def residuals(u, x, k):
        equation = f"{u}_t = diff({k}*{u}_{x}, {x}) + delta({x} - 0.25) + {u}*{u}_{x}t"
        conditions = f"{u} = {x} at t = 0; {u} = 1 at {x} = 0; {k}*dn({u}) = {u} elsewhere"
        problem = state(u, f"t {x}", equation, conditions, **{k: f"where({x} < 0.5, 1, 2 + {u})"})
        system = problem.system
        roots = [term.residual for term in (*system.equations, *system.conditions)]
        sites = probe_sites(system, system.conditions[-1])
        fields = Known(problem, **{u: f"exp({x}*t)"})
        return evaluate(system, roots + [joint.quantity for joint in system.joints], sites, fields)

    np.testing.assert_allclose(residuals(*names.split()), residuals("u", "x", "k"))


def test_the_examples_of_the_manual_are_problems(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "problems.md").read_text(encoding="utf-8")
    for example in re.findall(r"```toml\n(fields.*?)```", manual, re.DOTALL):
        (tmp_path / "p.toml").write_text(example, encoding="utf-8")
        Problem.from_file(tmp_path / "p.toml")


def test_importing_pinnpoint_imports_nothing_heavy():
    code = "import sys, pinnpoint; print(*{'jax', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()
