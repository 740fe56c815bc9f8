"""Model files of every released format open whole. These files are never regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest

import pinnpoint as pp

FOLDER = Path(__file__).parent / "released"
SAVED = json.loads((FOLDER / "predictions.json").read_text())


@pytest.mark.parametrize("name", SAVED)
def test_a_released_file_predicts_what_it_did(name):
    solution, saved = pp.load(FOLDER / name), SAVED[name]
    assert solution.report.verdict == "verified"
    assert solution.report.estimated_error == saved["estimated_error"]
    for field, values in solution.predict(np.array(saved["points"])).items():
        assert values == pytest.approx(saved["values"][field], rel=1e-9)


def test_a_released_file_resumes():
    saved = pp.load(FOLDER / "v1_windows.pinn")
    assert pp.solve(saved.problem, resume=saved, tol=1e-3).report.estimated_error <= 1e-3
