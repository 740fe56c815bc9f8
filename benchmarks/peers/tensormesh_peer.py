"""The job of examples/galerkin_poisson.py, written with TensorMesh (`pip install tensormesh-fem`).

It uses the settings that TensorMesh documents: P1 triangles of size 0.05, a 3 x 64 tanh network, 8,000 Adam
steps at 1e-3 and then 300 L-BFGS steps on |K u - F|^2 / |F|^2. The last line printed is JSON.
"""

import argparse
import itertools
import json
import math
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from tensormesh import Condenser, LaplaceElementAssembler, Mesh, NodeAssembler


class Load(NodeAssembler):
    def forward(self, v, f):
        return f * v


def network(width: int, depth: int) -> torch.nn.Module:
    pairs = itertools.pairwise([2, *[width] * depth])
    hidden = [layer for pair in pairs for layer in (torch.nn.Linear(*pair), torch.nn.Tanh())]
    return torch.nn.Sequential(*hidden, torch.nn.Linear(width, 1)).double()


def plot(path: Path, mesh: Mesh, history: list, exact: torch.Tensor, learned: torch.Tensor) -> None:
    figure, (left, *panels) = plt.subplots(1, 4, figsize=(15, 3.4), layout="constrained")
    left.semilogy(history)
    for axes, values in zip(panels, (exact, learned, learned - exact), strict=True):
        figure.colorbar(axes.tripcolor(*mesh.points.T, values, shading="gouraud"))
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh-size", type=float, default=0.05)
    parser.add_argument("--adam-steps", type=int, default=8000)
    parser.add_argument("--lbfgs-steps", type=int, default=300)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("tensormesh_poisson.png"))
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    mesh = Mesh.gen_rectangle(chara_length=args.mesh_size)
    exact = torch.sin(math.pi * mesh.points).prod(dim=1)
    whole = LaplaceElementAssembler.from_mesh(mesh)()
    condenser = Condenser(mesh.boundary_mask)
    stiffness, load = condenser(whole, Load.from_mesh(mesh)(point_data={"f": 2 * math.pi**2 * exact}))
    by_elements = stiffness.solve(load)
    # At this size a dense product is faster than a sparse one, so the peer gets it.
    dense, free = stiffness.to_dense(), ~mesh.boundary_mask
    model, inputs, history = network(args.width, args.depth), 2 * mesh.points[free] - 1, []

    def loss_and_gradient() -> torch.Tensor:
        model.zero_grad()
        values = model(inputs)[:, 0]
        loss = (dense @ values - load).square().sum() / load.square().sum()
        loss.backward()
        history.append((loss.item() ** 0.5, ((values - exact[free]).norm() / exact.norm()).item()))
        return loss

    adam = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(args.adam_steps):
        adam.step(loss_and_gradient)
    if args.lbfgs_steps:
        lbfgs = torch.optim.LBFGS(
            model.parameters(), max_iter=args.lbfgs_steps, line_search_fn="strong_wolfe"
        )
        lbfgs.step(loss_and_gradient)

    values = model(inputs)[:, 0].detach()
    learned = condenser.recover(values)
    plot(args.out, mesh, history, exact, learned)
    result = {
        "nodes": len(exact),
        "from_exact": ((learned - exact).norm() / exact.norm()).item(),
        "from_finite_elements": ((values - by_elements).norm() / by_elements.norm()).item(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
