"""The correction at the start of time, and what it takes up where one window hands over to the next."""

from __future__ import annotations

import numpy as np

from pinnpoint.notation import Expr, field, partial, program, slots
from pinnpoint.problem import Fields, Window

from .assembly import Station, just_inside, read_given
from .banded import Unsolved
from .newton import NOT_FINITE
from .spaces import Space
from .structure import time_order

_ITERATIONS = 40
_SETTLED = 1e-9  # of the correction


def _add(space: Space, state: np.ndarray, slot: Expr, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise Unsolved(NOT_FINITE)
    if values.any():
        where = time_order(space.scheme.system, slot), space.slices[space.index(slot)]
        state[where] += space.project(field(slot.data[0]), values)[:, 0]


def handed_over(space: Space, state: np.ndarray, before: Window, after: Window) -> np.ndarray:
    """The state (order in time, size) that keeps fields plus correction continuous."""
    wanted, station = space.scheme.system.state, Station(space, space.nodes)
    old, new = (
        read_given(window.fields, wanted, [station], np.array([just_inside(after.start, inner)]))[0]
        for window, inner in ((before, before.start), (after, after.end))
    )
    state = state.copy()
    for slot in wanted:
        _add(space, state, slot, old[slot] - new[slot])
    return state


def initial_state(space: Space, state: np.ndarray, fields: Fields | None) -> np.ndarray:
    """The state, changed to meet the initial conditions by Newton's method at each node."""
    system, station = space.scheme.system, Station(space, space.nodes)
    assert system.span
    evolving = {slot.data[0] for slot in system.state}
    residuals = [c.residual for c in system.conditions_of("initial") if evolving & set(c.fields)]
    if not residuals:
        return state
    if any(residual.has("integral") for residual in residuals):
        raise Unsolved("The grid solver cannot meet an initial condition that holds an integral.")
    read, start = slots(residuals), np.array([just_inside(*system.span)])
    slopes = [partial(residual, slot) for residual in residuals for slot in system.state]
    direct = not slots(slopes) and set(read) <= set(system.state)
    given, state = read_given(fields, read, [station], start)[0], state.copy()
    for _ in range(_ITERATIONS):
        leaves = station.leaves(start)
        for slot in read:
            leaves[slot] = given[slot] + space.values(
                slot, state[time_order(system, slot), :, None], space.nodes
            )
        values = program(*residuals, *slopes)(leaves)
        misfit = np.stack(
            [np.broadcast_to(v, (*station.shape, 1)) for v in values[: len(residuals)]], axis=-1
        )
        matrix = np.stack(np.broadcast_arrays(*values[len(residuals) :]), axis=-1)
        matrix = matrix.reshape(*matrix.shape[:-1], len(residuals), -1)
        sizes = np.abs(matrix).max(axis=-1, keepdims=True)
        if not (np.isfinite(sizes).all() and sizes.all()) or np.min(
            np.linalg.matrix_rank(matrix / sizes)
        ) < len(system.state):
            break
        steps = -np.linalg.pinv(matrix / sizes) @ (misfit[..., None] / sizes)
        before = state.copy()
        for k, slot in enumerate(system.state):
            _add(space, state, slot, steps[..., k, 0])
        if direct or (np.abs(state - before).max(axis=1) <= _SETTLED * (1 + np.abs(state).max(axis=1))).all():
            return state
    raise Unsolved("The initial conditions could not be solved for the fields at the start.")
