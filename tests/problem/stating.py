"""Short ways to state a problem, and to read its standard form with fields known in closed form."""

import numpy as np

from pinnpoint import Problem
from pinnpoint.notation import PIECE, coordinate, derivative, program
from pinnpoint.problem import evaluate, joint_sites

LAYERS = {
    "domain": {"shape": "a + b"},
    "shapes": {"a": {"box": [[0, 0], [0.5, 1]]}, "b": {"box": [[0.5, 0], [1, 1]]}},
}
DISC = {"domain": {"shape": "disc"}, "shapes": {"disc": {"ball": [0, 0], "radius": 1}}}
K = {"a": 1, "b": 4}


def state(fields, domain, equations, conditions, **constants):
    """Texts are separated by ";". A domain is names that run from 0 to 1, or ranges, or whole tables."""
    if isinstance(domain, str):
        domain = dict.fromkeys(domain.split(), (0, 1))
    return Problem(
        fields=fields.split(),
        equations=[text.strip() for text in equations.split(";")],
        conditions=[text.strip() for text in conditions.split(";") if text.strip()],
        constants=constants,
        **(domain if "domain" in domain else {"domain": domain}),
    )


class Known:
    """Fields given as text over the coordinates: one text, or one for each piece."""

    def __init__(self, problem, **texts):
        self.problem, self.texts = problem, texts

    def read(self, wanted, points, piece):
        leaves = {PIECE: piece, **dict(zip(map(coordinate, self.problem.coordinates), points.T, strict=True))}
        values = np.zeros((len(wanted), len(points)))
        for row, (name, by) in zip(values, (slot.data for slot in wanted), strict=True):
            texts = self.texts[name]
            for index, text in enumerate([texts] if isinstance(texts, str) else texts):
                value = program(derivative(self.problem.expression(text).item(), by))(leaves)[0]
                row += np.where(isinstance(texts, str) or piece == index, value, 0)
        return list(values)


def joint_misfit(problem, **texts):
    """The most by which fields, given from left to right, miss any condition at a joint."""
    system = problem.system
    rank = np.argsort(np.argsort([piece.point[0] for piece in system.geometry.pieces]))
    fields = Known(problem, **{name: [pieces[k] for k in rank] for name, pieces in texts.items()})
    near, far = joint_sites(system, 16, np.random.default_rng(0))
    before = evaluate(system, [joint.quantity - joint.load for joint in system.joints], near, fields)
    after = evaluate(system, [joint.quantity for joint in system.joints], far, fields)
    return np.abs(after - before).max()
