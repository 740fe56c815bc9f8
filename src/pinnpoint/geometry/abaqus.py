"""Abaqus input files, with their parts, instances, sets and surfaces. meshio reads no assemblies."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pinnpoint.errors import GeometryError
from pinnpoint.geometry.elements import FACES, Elements, Label, MeshFile, elements

MAX_INCLUDE_DEPTH = 10
# A `generate` line may not ask for more members than any mesh has.
MAX_GENERATED = 100_000_000
# Nodes of different instances this close, as a share of the size, are one node.
TOUCHING = 1e-7

SOLID = re.compile(r"(?:DC|AC|Q|DCC|EMC|C)3D(\d+)")
FLAT = re.compile(r"(?:CPS|CPEG|CPE|CGAX|CAX|DC2D|DCC2D|DCAX|AC2D|ACAX|EMC2D|M3D|DS|SC?(?=[3489])|STRI)(\d)")
SOLID_KINDS = {
    4: "tetra",
    10: "tetra",
    5: "pyramid",
    6: "wedge",
    15: "wedge",
    8: "hexahedron",
    20: "hexahedron",
}
FLAT_KINDS = {3: "triangle", 6: "triangle", 4: "quad", 8: "quad", 9: "quad"}
SIDES: dict[str, list[tuple[int, ...]]] = {
    **FACES,
    "triangle": [(0, 1), (1, 2), (2, 0)],
    "quad": [(0, 1), (1, 2), (2, 3), (3, 0)],
}


@dataclass(frozen=True)
class Card:
    """A keyword line and the data lines under it."""

    keyword: str
    options: dict[str, str]
    where: str
    rows: list[list[str]] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return [word for row in self.rows for word in row]


@dataclass
class Part:
    """What has been read of one instance. Sets are keyed in lower case, since Abaqus ignores case."""

    nodes: dict[int, list[float]] = field(default_factory=dict)
    blocks: list[tuple[str, np.ndarray]] = field(default_factory=list)  # rows of (number, *nodes)
    sets: dict[tuple[str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    faces: list[tuple[str, int, list[int]]] = field(default_factory=list)  # surface, side, elements


def read_abaqus(path: Path) -> MeshFile:
    cards = list(_cards(path, 0))
    for opening in ("part", "assembly", "instance"):
        if sum((card.keyword == opening) - (card.keyword == f"end{opening}") for card in cards) > 0:
            raise GeometryError(f"it is cut short: *End {opening.title()} is missing. Export it again.")
    definitions: dict[str, list[Card]] = {}
    instances, placements = {"": Part()}, {}
    scope, defining = "", None
    for card in cards:
        name = card.options.get("name", "").lower()
        if card.keyword == "part":
            defining = definitions.setdefault(name, [])
        elif card.keyword in ("endpart", "endinstance"):
            scope, defining = "", None
        elif defining is not None:
            defining.append(card)
        elif card.keyword == "instance":
            if (part := card.options.get("part", "").lower()) not in definitions:
                raise GeometryError(f'{card.where}: the part "{part}" is not defined.')
            scope, instances[name], placements[name] = name, Part(), card
            for defined in definitions[part]:
                _read(defined, instances, scope)
        else:
            _read(card, instances, scope)
    for name in definitions if not placements else ():
        instances[name] = Part()
        for defined in definitions[name]:
            _read(defined, instances, name)
    spelling = {
        value.lower(): value
        for card in reversed(cards)
        for key, value in card.options.items()
        if key in ("nset", "elset") or (card.keyword, key) == ("surface", "name")
    }
    return _combined({name: part for name, part in instances.items() if part.blocks}, placements, spelling)


def _cards(path: Path, depth: int) -> Iterator[Card]:
    card = Card("", {}, "")
    for where, line in _lines(path, depth):
        if line.startswith("*"):
            yield card
            keyword, options = _keyword(line)
            card = Card(keyword, options, where)
        else:
            card.rows.append([word.strip('" \t') for word in line.rstrip(", ").split(",")])
    yield card


def _keyword(line: str) -> tuple[str, dict[str, str]]:
    keyword, *options = line[1:].split(",")
    pairs = (option.partition("=") for option in options)
    return keyword.lower().replace(" ", "").strip(), {k.strip().lower(): v.strip('" \t') for k, _, v in pairs}


def _lines(path: Path, depth: int) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        line = line.strip()
        if not line or line.startswith("**"):
            continue
        where = f"line {number}" + (f" of {path.name}" if depth else "")
        keyword, options = _keyword(line) if line.startswith("*") else ("", {})
        if keyword != "include":
            yield where, line
        if "input" in options and keyword in ("include", "node", "element"):
            included = path.parent / options["input"].replace("\\", "/")
            if depth == MAX_INCLUDE_DEPTH:
                raise GeometryError(f"{where}: files include each other more than {MAX_INCLUDE_DEPTH} deep.")
            if not included.is_file():
                raise GeometryError(f'{where}: the included file "{options["input"]}" is missing.')
            yield from _lines(included, depth + 1)


def _read(card: Card, instances: dict[str, Part], scope: str) -> None:
    try:
        part = instances[card.options.get("instance", scope).lower()]
        if card.keyword == "node":
            nodes = {int(row[0]): _floats(row[1:4], 3) for row in card.rows}
            part.nodes.update(nodes)
            part.sets["nset", card.options.get("nset", "").lower()] += nodes
        elif card.keyword == "element":
            _read_elements(card, part)
        elif card.keyword in ("nset", "elset"):
            for owner, members in _members(card, instances, part):
                owner.sets[card.keyword, card.options[card.keyword].lower()] += members
        elif card.keyword == "surface":
            for row in card.rows:
                name = card.options["name"].lower()
                if card.options.get("type", "").lower() == "node":
                    for owner, members in _resolve(row[0], "nset", instances, part):
                        owner.sets["nset", name] += members
                elif len(row) > 1 and re.fullmatch(r"[Ss][1-6]", row[1]):
                    for owner, members in _resolve(row[0], "elset", instances, part):
                        owner.faces.append((name, int(row[1][1]) - 1, members))
    except (ValueError, KeyError) as error:
        raise GeometryError(
            f"{card.where}: the data under *{card.keyword.title()} is damaged ({error})."
        ) from error


def _floats(words: list[str], count: int) -> list[float]:
    return [float(word.lower().replace("d", "e") or 0) for word in words] + [0.0] * (count - len(words))


def _read_elements(card: Card, part: Part) -> None:
    name = card.options["type"].upper()
    solid, flat = SOLID.match(name), FLAT.match(name)
    if solid or name.startswith("SC"):
        count, kinds = int(solid[1] if solid else name[2]), SOLID_KINDS
    elif flat:
        count, kinds = int(flat[1]), FLAT_KINDS
    else:
        return  # beams, springs and masses fill no space
    if count not in kinds:
        raise GeometryError(f"{card.where}: elements of type {name} are not supported.")
    table = np.array(card.words, dtype=np.int64).reshape(-1, count + 1)
    part.blocks.append((kinds[count], table))
    part.sets["elset", card.options.get("elset", "").lower()] += table[:, 0].tolist()


def _members(card: Card, instances: dict[str, Part], part: Part) -> list[tuple[Part, list[int]]]:
    if "generate" not in card.options:
        return [
            found for word in card.words if word for found in _resolve(word, card.keyword, instances, part)
        ]
    ranges = [
        range(first, last + 1, *step) for first, last, *step in (map(int, row[:3]) for row in card.rows)
    ]
    if sum(map(len, ranges)) > MAX_GENERATED:
        raise GeometryError(f"{card.where}: the set has more than {MAX_GENERATED:,} members.")
    return [(part, list(members)) for members in ranges]


def _resolve(word: str, kind: str, instances: dict[str, Part], part: Part) -> list[tuple[Part, list[int]]]:
    """The members that a number, a set's name or `instance.set` stands for."""
    prefix, dot, name = word.lower().rpartition(".")
    part, name = (instances[prefix], name) if dot and prefix in instances else (part, word.lower())
    if name.isdigit():
        return [(part, [int(name)])]
    owners = instances.values() if part is instances[""] else [part]
    return [(owner, list(owner.sets[kind, name])) for owner in owners if (kind, name) in owner.sets]


def _placed(points: np.ndarray, card: Card | None) -> np.ndarray:
    """An instance's nodes after its translation and then its rotation."""
    if card is None or not card.rows:
        return points
    points = points + _floats(card.rows[0][:3], 3)
    if len(card.rows) == 1:
        return points
    from scipy.spatial.transform import Rotation

    values = np.array(_floats(card.rows[1], 7))
    start, axis = values[:3], values[3:6] - values[:3]
    return start + Rotation.from_rotvec(axis / np.linalg.norm(axis) * values[6], degrees=True).apply(
        points - start
    )


def _combined(parts: dict[str, Part], placements: dict[str, Card], spelling: dict[str, str]) -> MeshFile:
    points = np.zeros((0, 3))
    blocks: list[Elements] = []
    node_sets: dict[str, list[int]] = defaultdict(list)
    for instance, part in parts.items():
        own = _placed(np.array(list(part.nodes.values())).reshape(-1, 3), placements.get(instance))
        index = dict(zip(part.nodes, _numbering(points, own).tolist(), strict=True))
        points = np.concatenate([points, own])
        # Names that start with _ are Abaqus/CAE's own.
        sets = {key: members for key, members in part.sets.items() if key[1] and key[1][0] != "_"}
        for (kind, name), members in sets.items():
            if kind == "nset":
                node_sets[spelling[name]] += [index[node] for node in members if node in index]
        for kind, table in part.blocks:
            try:
                nodes = np.array([index[node] for node in table[:, 1:].ravel().tolist()], dtype=int)
            except KeyError as error:
                raise GeometryError(
                    f"an element refers to node {error}, which is not in the file."
                ) from error
            labels: dict[Label, np.ndarray] = {
                spelling[name]: np.flatnonzero(np.isin(table[:, 0], members))
                for (group, name), members in sets.items()
                if group == "elset"
            }
            block = elements(kind, nodes.reshape(table[:, 1:].shape), labels)
            blocks.append(block)
            for name, side, members in part.faces:
                if side < len(SIDES[kind]) and name[:1] != "_":
                    faces = block.nodes[np.isin(table[:, 0], members)][:, SIDES[kind][side]]
                    shape = {2: "line", 3: "triangle", 4: "quad"}[faces.shape[1]]
                    blocks.append(Elements(shape, faces, {spelling[name]: np.arange(len(faces))}))
    return MeshFile(points, blocks, {name: np.array(nodes, dtype=int) for name, nodes in node_sets.items()})


def _numbering(earlier: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Numbers for an instance's nodes, reusing those of earlier instances where the two touch."""
    fresh = len(earlier) + np.arange(len(own))
    if not len(earlier) or not len(own):
        return fresh
    from scipy.spatial import KDTree

    unique, first = np.unique(earlier, axis=0, return_index=True)
    gap, nearest = KDTree(unique).query(own)
    return np.where(gap <= TOUCHING * np.ptp(earlier, axis=0).max(), first[nearest], fresh)
