"""The problem files that ship with the project are accepted."""

from pathlib import Path

import pytest

from pinnpoint.cli import main

ROOT = Path(__file__).resolve().parents[2]
FILES = sorted([*ROOT.glob("examples/*.toml"), *ROOT.glob("benchmarks/*/*.toml")])


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_check_accepts_the_file(path):
    assert main(["check", str(path)]) == 0
