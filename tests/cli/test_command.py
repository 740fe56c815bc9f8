"""The command as its users run it: files, messages and exit statuses."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from solution.solved import heat, solved

import pinnpoint as pp
from pinnpoint.cli import main
from pinnpoint.cli.arguments import build_parser

COMMAND = [sys.executable, "-m", "pinnpoint"]
BURGERS = Path(__file__).parents[2] / "examples" / "burgers.toml"
HEAT = """
fields = ["u"]
equations = ["u_t = k*u_xx"]
conditions = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]
domain = { x = [0, 1], t = [0, 1] }
constants = { k = "1/10" }
"""
PLATE = """
fields = ["T"]
equations = { "[/heat]\\u001b[2J" = "div(k*grad(T)) = 0" }
conditions = ["T = 1 on hole", "dn(T) + T = 0 elsewhere"]
constants = { k = { insert = 2, plate = 30 } }
domain = { shape = "plate - hole - notch" }
[shapes]
plate = { box = [[0, 0], [2, 1]] }
insert = { box = [[1, 0], [2, 1]] }
hole = { ball = [0.5, 0.5], radius = 0.2 }
notch = { box = [[1.5, 0.5], [2, 1]] }
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("heat.toml").write_text(HEAT)
    Path("points.csv").write_text("t,label,x\n0.5,a,0.25\n\n1,b,0.5\n")
    solved("heat").save("model.pinn")


@pytest.fixture
def run(capsys):
    def call(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return call


def verdict(folder):
    return json.loads(Path(folder, "report.json").read_text())["verdict"]


def test_check_shows_what_was_understood(run):
    status, out, _ = run("check heat.toml --plot line.svg")
    assert status == 0
    assert "u_t - 0.1*u_xx = 0" in out
    assert out.count("built in") == 2
    assert "by penalty" in run("check heat.toml --no-exact-conditions")[1]


def test_check_names_and_draws_the_geometry(run):
    Path("plate.toml").write_text(PLATE)
    status, out, _ = run("check plate.toml --plot plate.png")
    assert status == 0
    for words in (
        "2 in insert, 30 in plate",
        "on hole",
        "flux",
        "corner at x = 1.5, y = 0.5",
        "[/heat]\\x1b[2J",
    ):
        assert words in out
    assert Path("plate.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_is_verified(run):
    shutil.copy(BURGERS, ".")
    status, out, err = run("solve burgers.toml")
    assert (status, verdict("burgers.out")) == (0, "verified")
    assert out.startswith("verified")
    assert "step" in err
    assert sorted(os.listdir("burgers.out")) == ["model.pinn", "report.html", "report.json"]
    assert pp.load("burgers.out/model.pinn").report.estimated_error <= 1e-4


def test_flags_win_over_the_file_and_resuming_goes_on(run):
    Path("heat.toml").write_text(HEAT + "solver = { tol = 1e-12, seed = 4 }")
    assert run("solve heat.toml --tol 1e-2 --quiet --out a/b") == (0, "", "")
    assert run("solve heat.toml --tol 1e-5 --quiet --out a/b --resume")[0] == 0
    report = pp.load("a/b/model.pinn").report
    assert (report.tol, report.seed) == (1e-5, 4)
    assert "resumed" in [event.name for event in report.events]


def test_every_setting_has_a_flag():
    given = vars(
        build_parser().parse_args(["solve", "p", "--weights", "a=2,b=3", "--weights", "c=4", "--no-verify"])
    )
    settings = pp.Settings().updated({name: given[name] for name in pp.Settings.__struct_fields__})
    assert settings == pp.Settings(weights={"a": 2, "b": 3, "c": 4}, verify=False)


def test_an_unverified_model_says_so_and_spares_a_verified_one(run):
    Path("heat.out").mkdir()
    good = Path("model.pinn").rename("heat.out/model.pinn").read_bytes()
    for _ in range(2):
        status, _, err = run("solve heat.toml --steps 1 --tol 1e-9 --quiet")
        assert (status, verdict("heat.out")) == (3, "inaccurate")
        assert "inaccurate" in err
    assert Path("heat.out/earlier-verified.pinn").read_bytes() == good
    for line in ("predict heat.out points.csv", "export heat.out --to npz", "compare heat.out"):
        status, out, err = run(line)
        assert status == 3
        assert out
        assert "this model is inaccurate" in err


def test_no_check_is_no_failure_if_asked_for(run):
    assert run("solve heat.toml --no-verify --steps 2")[0] == 0
    assert verdict("heat.out") == "unchecked"
    status, _, err = run("predict heat.out points.csv")
    assert status == 0
    assert "unchecked" in err


def test_no_escape_reaches_the_terminal(run):
    Path("heat.toml").write_text(HEAT.replace('["u_t = k*u_xx"]', '{ "\\u001b[2J" = "u_t = k*u_xx" }'))
    for line in ("solve heat.toml --steps 1 --no-verify", "solve heat.toml --weights a=1"):
        _, out, err = run(line)
        assert "\\x1b[2J" in err
        assert "\x1b" not in out + err


def test_a_problem_copied_from_a_web_page_is_read(run):
    Path("copied.toml").write_bytes(HEAT.replace(" ", "\xa0").replace("\n", "\r\n").encode("utf-8-sig"))
    assert run("check copied.toml") == run("check heat.toml")


def test_predict_adds_columns(run):
    assert run("predict model.pinn points.csv --out values.csv --evaluate u_t/k") == (0, "", "")
    table = pd.read_csv("values.csv")
    assert list(table) == ["t", "label", "x", "u", "u_t/k"]
    np.testing.assert_allclose(table.u, heat(table.x, table.t), atol=3e-4)
    np.testing.assert_allclose(table["u_t/k"], -(np.pi**2) * table.u, rtol=0.02)


def test_a_point_outside_names_its_line(run):
    Path("points.csv").write_text("x,t\n0.5,0\n\n0.5,2\n")
    status, out, err = run("predict model.pinn points.csv")
    assert (status, out) == (2, "")
    assert "points.csv, line 4" in err
    assert run("predict model.pinn points.csv --outside nan")[1].endswith("0.5,2,nan\n")


def test_compare_reads_a_profile_under_other_names(run):
    x = np.linspace(0, 1, 20)
    pd.DataFrame({"depth": x, "measured": heat(x, 0.5)}).to_csv("profile.csv", index=False)
    status, out, _ = run("compare model.pinn profile.csv --columns x=depth,u=measured --at t=0.5 --json")
    assert status == 0
    assert json.loads(out)["fields"]["u"]["relative_l2"] < 1e-4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("solve absent.toml", "absent.toml"),
        ("solve points.csv", "not valid TOML"),
        ("solve heat.toml --tol -1", "tol"),
        ("solve heat.toml --tol nan", "finite"),
        ("solve heat.toml --width wide", "--width"),
        ("solve heat.toml --weights mass=2", "not a term"),
        ("solve heat.toml --resume", "to resume"),
        ("solve heat.toml --out points.csv", "it is a file"),
        ("solve heat.toml --out points.csv/deeper", "cannot be written"),
        ("check heat.toml --activation relu", "relu"),
        ("check heat.toml --plot drawing.txt", ".png"),
        ("check heat.toml --plot absent/drawing.png", "cannot be written"),
        ("predict heat.toml points.csv", "is a problem, not a model"),
        ("predict points.csv points.csv", "not a usable model"),
        ("predict model.pinn absent.csv", "absent.csv"),
        ("predict model.pinn points.csv --evaluate v", "not declared"),
        ("predict model.pinn points.csv --out absent/values.csv", "cannot be written"),
        ("predict model.pinn points.csv --out model.pinn", "the model itself"),
        ("compare model.pinn points.csv", "none of the fields"),
        ("compare model.pinn --at t", "NAME=NUMBER"),
        ("compare model.pinn --at t=1", "none is given"),
        ("export model.pinn", "--to"),
        ("export model.pinn --to csv --out .", "folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(run, line, message):
    before = sorted(os.listdir())
    status, out, err = run(line)
    assert (status, out, err.count("pinnpoint: ")) == (2, "", 1)
    assert message in err
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_solve_keeps_its_model(number):
    call = [*COMMAND, "solve", "heat.toml", "--tol", "1e-14", "--max-seconds", "60"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step" in line)
        process.send_signal(number)
        out, err = process.communicate()
    assert process.returncode == 3
    assert "interrupted" in out
    assert "Traceback" not in err
    assert pp.load("heat.out/model.pinn").report.verdict != "verified"


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "predict", "model.pinn", "points.csv"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_predict_starts_without_the_heavy_libraries():
    code = "import sys; from pinnpoint.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    call = [sys.executable, "-c", code, "predict", "model.pinn", "points.csv", "--out", "values.csv"]
    loaded = set(subprocess.run(call, capture_output=True, text=True, check=True).stdout.split())
    assert not loaded & {"jax", "matplotlib", "pandas", "rich", "scipy"}
