"""The Galerkin example beside the same job written with TensorMesh, each timed as a whole process.

python benchmarks/galerkin_peer.py --peer-python PEERS/bin/python
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
THEIR_SETTINGS = ["--plain", "--width=64", "--depth=3", "--adam-steps=8000", "--lbfgs-steps=300"]


def timed(command: list) -> tuple[float, float, str]:
    """Wall seconds, CPU seconds, and the lines that give the errors."""
    with tempfile.TemporaryDirectory() as folder:
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return wall, cpu, "; ".join(line for line in output.splitlines() if "from" in line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python that has tensormesh-fem")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    example = [sys.executable, ROOT / "examples/galerkin_poisson.py"]
    jobs = {
        "pinnpoint": example,
        "pinnpoint, TensorMesh's settings": example + THEIR_SETTINGS,
        "TensorMesh": [args.peer_python.absolute(), ROOT / "benchmarks/peers/tensormesh_peer.py"],
    }
    walls = {name: [] for name in jobs}
    for seed in range(args.seeds):
        for name, command in jobs.items():
            wall, cpu, errors = timed([*command, f"--seed={seed}"])
            walls[name].append(wall)
            print(f"{name:33} seed {seed} {wall:6.2f} s ({cpu:.2f} s of CPU)  {errors}", flush=True)
    ratio = statistics.median(walls["TensorMesh"]) / statistics.median(walls["pinnpoint"])
    print(f"median wall time, TensorMesh over pinnpoint: {ratio:.1f}")


if __name__ == "__main__":
    main()
