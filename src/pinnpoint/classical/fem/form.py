"""The weak form of a system: what multiplies each test function in cells, on sides and on joints."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from pinnpoint.classical.fem.matching import Side, sides
from pinnpoint.classical.fem.roles import Balance, Role, paired, refuse, role_of
from pinnpoint.notation import TIME, ZERO, Expr, coordinates_in, field, has_fields, partial, slots
from pinnpoint.problem import System


@dataclass(frozen=True)
class Entry:
    """`factor` times one channel of one field's test function: its value (0) or a derivative (1...)."""

    row: int
    channel: int
    factor: Expr
    # Read from given fields alone and subtracted. The offsets integrate to zero by the divergence
    # theorem, and leave only the fields' residual to be integrated approximately.
    offset: Expr


@dataclass(frozen=True)
class Integrand:
    entries: tuple[Entry, ...]

    @functools.cached_property
    def factors(self) -> tuple[Expr, ...]:
        return tuple(entry.factor for entry in self.entries)

    @functools.cached_property
    def offsets(self) -> tuple[Expr, ...]:
        return tuple(entry.offset for entry in self.entries)

    @functools.cached_property
    def slots(self) -> list[Expr]:
        return slots(self.factors)

    @functools.cached_property
    def slopes(self) -> tuple[tuple[Entry, Expr, Expr], ...]:
        """(entry, slot, the factor's derivative by that slot)"""
        every = ((e, slot, partial(e.factor, slot)) for e in self.entries for slot in slots(e.factor))
        return tuple(item for item in every if item[2] is not ZERO)


@dataclass(frozen=True)
class Pin:
    row: int
    point: tuple[float, ...]
    value: Expr


@dataclass(frozen=True, eq=False)
class WeakForm:
    system: System
    balances: tuple[Balance, ...]  # by field
    roles: tuple[Role, ...]
    inside: Integrand
    sides: tuple[tuple[Side, Integrand], ...]
    joints: Integrand  # its offsets are read on the near side less on the far side
    pins: tuple[Pin, ...]
    initial: dict[Expr, Expr]  # the value of each slot of the system's state

    def place(self, slot: Expr) -> tuple[int, int, int]:
        """A slot's field, its channel and its order in time."""
        name, by = slot.data
        axes = [self.system.space.index(axis) for axis in by if axis in self.system.space]
        return self.system.fields.index(name), 1 + axes[0] if axes else 0, len(by) - len(axes)

    @functools.cached_property
    def _slopes(self) -> list[tuple[Entry, Expr, Expr]]:
        return [s for part in (self.inside, self.joints, *(i for _, i in self.sides)) for s in part.slopes]

    @functools.cached_property
    def time_order(self) -> int:
        return max((self.place(slot)[2] for _, slot, _ in self._slopes), default=0)

    @functools.cached_property
    def linear(self) -> bool:
        return not any(has_fields(slope) for _, _, slope in self._slopes)

    @functools.cached_property
    def constant(self) -> bool:
        """Whether the matrices are the same for all fields and at all times."""
        timed = self.system.span and any(TIME in coordinates_in(slope) for _, _, slope in self._slopes)
        return self.linear and not timed

    @property
    def mixed(self) -> bool:
        return "multiplier" in self.roles

    def degrees(self, degree: int) -> tuple[int, ...]:
        """Each field's polynomial degree. A pressure is one below the rest: the Taylor-Hood pair."""
        return tuple(1 if role == "multiplier" else degree for role in self.roles)


def weak_form(system: System) -> WeakForm:
    """Raises ProblemError, with the reason, if the system has none."""
    if not 1 <= len(system.space) <= 3:
        refuse("this problem", f"a mesh needs 1, 2 or 3 space coordinates, not {len(system.space)}.")
    balances = paired(system)
    roles = tuple(role_of(system, balances, name) for name in system.fields)
    inside = []
    for row, one in enumerate(balances):
        inside.append(Entry(row, 0, one.source, one.source - one.equation.residual))
        inside += [Entry(row, 1 + axis, -part, -part) for axis, part in enumerate(one.flux)]
    loads = {joint.equation: joint.load for joint in system.joints}
    joints = [Entry(row, 0, loads.get(one.index, ZERO), one.normal_flux) for row, one in enumerate(balances)]
    for entry, role, one in zip(joints, roles, balances, strict=True):
        if len(system.geometry.pieces) > 1 and role in ("multiplier", "local") and entry.offset is not ZERO:
            refuse(f'{one.equation.name}, "{one.equation.text}",', "a field would jump at a joint.")
    on_sides = tuple(
        (side, _integrand([Entry(k, 0, flux, balances[k].normal_flux) for k, flux in side.flux.items()]))
        for side in sides(system, balances, roles)
    )
    return WeakForm(
        system,
        balances,
        roles,
        Integrand(tuple(e for e in inside if not e.channel or e.factor is not ZERO)),
        on_sides,
        _integrand(joints),
        _pins(system),
        _start(system),
    )


def _integrand(entries: list[Entry]) -> Integrand:
    return Integrand(tuple(e for e in entries if e.factor is not ZERO or e.offset is not ZERO))


def _pins(system: System) -> tuple[Pin, ...]:
    pins, values = [], [field(name) for name in system.fields]
    for condition in system.conditions_of("pin"):
        fixed, (slot, value) = dict(condition.fixed), condition.explicit or (ZERO, ZERO)
        if slot not in values or set(fixed) != set(system.space):
            refuse(
                f'{condition.name}, "{condition.text}",',
                "off the boundary's faces, a condition must give one field's value at one point.",
            )
        pins.append(Pin(values.index(slot), tuple(fixed[axis] for axis in system.space), value))
    return tuple(pins)


def _start(system: System) -> dict[Expr, Expr]:
    given = dict(c.explicit for c in system.conditions_of("initial") if c.explicit)
    if missing := [slot for slot in system.state if slot not in given]:
        refuse("this problem", f'no initial condition has the form "{missing[0]!r} = ...".')
    return {slot: given[slot] for slot in system.state}
