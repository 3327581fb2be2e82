"""Short shapes to build with, and a fast way to find the one that best improves a formula.

Near a fitted formula the residual is linear in a change at any one node. So the gain of putting c*g there,
with all other constants refitted, is a projection, and one matrix product scores every shape g at once.
"""

import random
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mdp_sr.formula.shapes import Shape, enumerate_shapes
from mdp_sr.formula.trees import Path, Tree, replaced, size_of, subtrees
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.problem import Member, Problem, Scorer

_PROBES = 48


def short_shapes(
    problem: Problem, dimensions: Dimensions, operators: Collection[str], limit: int
) -> list[Tree]:
    """Shapes over the names, their pure ratios, and the number 1."""
    points = problem.domain.thinned(_PROBES, np.random.default_rng(0)).points[0]
    named = dict(zip(problem.names, points, strict=True))
    leaves = {
        1: [Shape(1.0, 0, np.ones(points.shape[1]))]
        + [Shape(name, dimensions.units[name], values) for name, values in named.items()],
        2: [Shape(group, 0, _values(group, named)) for group in dimensions.groups],
    }
    return [shape.tree for shape in enumerate_shapes(leaves, operators, limit)]


def _values(tree: Tree, known: dict[Tree, np.ndarray]) -> np.ndarray:
    """Shapes share their parts, so each is computed once and kept in `known`."""
    if type(tree) is float:
        return np.array(tree)
    if tree not in known:
        function = getattr(np, {"sub": "subtract", "mul": "multiply", "div": "divide"}.get(tree[0], tree[0]))
        with np.errstate(all="ignore"):
            known[tree] = function(*(_values(argument, known) for argument in tree[1:]))
    return known[tree]


class _Shelf(NamedTuple):
    """The shapes of one unit, smallest first, with their values scaled to at most 1."""

    trees: list[Tree]
    sizes: np.ndarray
    scales: np.ndarray
    values: np.ndarray
    squares: np.ndarray


class Library:
    def __init__(
        self, shapes: list[Tree], dimensions: Dimensions, scorer: Scorer, rng: random.Random
    ) -> None:
        self._dimensions, self._scorer, self._rng = dimensions, scorer, rng
        self._known = dict(zip(scorer.problem.names, scorer.problem.columns, strict=True))
        self._by_unit: dict[int, list[Tree]] = {}
        for tree in shapes:
            self._by_unit.setdefault(dimensions.of(tree), []).append(tree)
        self._shelves: dict[int, _Shelf] = {}

    def any_shape(self, unit: int) -> Tree:
        """A shape of this unit, most likely a short one; failing that, a number for the repair to convert."""
        trees = self._by_unit.get(unit, [1.0])
        return trees[int((len(trees) + 1) ** self._rng.random()) - 1]

    def improvements(self, parent: Member, room: int, count: int) -> Iterator[Tree]:
        """Try `count` places in `parent`, and yield promising changes of about `room` more nodes at most."""
        values, slopes, residual = self._scorer.linearise(parent.tree)
        nodes = subtrees(parent.tree)
        if not np.isfinite(slopes).all():
            return
        fitted = [index for index, (_, node) in enumerate(nodes) if type(node) is float]
        for _ in range(count):
            index = self._rng.randrange(len(nodes)) if self._rng.random() < 0.9 else len(nodes) - 1
            path, node = nodes[index]
            way = self._rng.choice(("add", "scale", "replace") if room > 1 else ("replace", "replace", "add"))
            unit = 0 if way == "scale" else self._dimensions.of(node)
            direction = slopes[index] * values[index] if way == "scale" else slopes[index]
            if way == "replace":
                others = [other for other in fitted if nodes[other][0][: len(path)] != path]
                rest, largest = residual - slopes[index] * values[index], room + size_of(node)
            else:
                others, rest, largest = fitted, residual, room - 1
            for shape, weight in self._best(unit, largest, direction, slopes[others], rest):
                yield self._changed(parent.tree, path, node, way, shape, weight)

    def _best(
        self, unit: int, largest: int, direction: np.ndarray, jacobian: np.ndarray, residual: np.ndarray
    ) -> list[tuple[Tree, float]]:
        """Shapes g, with weights c, for which `residual + c*direction*g` is least after a refit."""
        reach = np.abs(direction).max()
        if unit not in self._by_unit or not 1e-100 < reach < 1e100:
            return []
        shelf = self._shelf(unit)
        count = int(np.searchsorted(shelf.sizes, max(1, min(largest, self._rng.randint(2, 12))), "right"))
        if not count:
            return []
        basis = _orthonormal(jacobian)
        residual = residual - (basis @ residual) @ basis
        direction, length = _single(direction / reach), np.linalg.norm(residual) + 1e-300
        products = shelf.values[:count] @ (np.vstack([residual / length, basis]) * direction).T.astype(
            np.float32
        )
        norms = shelf.squares[:count] @ direction**2
        novel = norms * np.float32(1.0001) - np.einsum("ij,ij->i", products[:, 1:], products[:, 1:]) + 1e-30
        gains = products[:, 0] ** 2 / novel
        leaders = np.argsort(-gains, kind="stable")[:8] if count < 64 else _leaders(gains, 8)
        picks = dict.fromkeys([leaders[0], leaders[self._rng.randrange(len(leaders))]])
        return [
            (shelf.trees[i], float(-products[i, 0] / novel[i] * length / reach / shelf.scales[i]))
            for i in picks
        ]

    def _changed(self, tree: Tree, path: Path, node: Tree, way: str, shape: Tree, weight: float) -> Tree:
        bare = self._rng.random() < 0.35  # Without its own constant, a term is two nodes shorter.
        term = ("mul", weight, shape)
        if way == "replace":
            return replaced(tree, path, shape if bare else term)
        if way == "add":
            plain = bare and 0.2 < abs(weight) < 5
            return replaced(
                tree, path, ("add" if weight > 0 else "sub", node, shape) if plain else ("add", node, term)
            )
        if type(shape) is tuple and shape[0] == "log" and self._rng.random() < 0.7:
            return replaced(tree, path, ("mul", node, ("pow", shape[1], weight)))
        if self._rng.random() < 0.5:
            return replaced(tree, path, ("mul", node, ("add", 1.0, term)))
        return replaced(tree, path, ("div", node, ("sub", 1.0, term)))

    def _shelf(self, unit: int) -> _Shelf:
        if unit not in self._shelves:
            rows = self._scorer.problem.columns.shape[1]
            trees = self._by_unit[unit]
            values = np.array([np.broadcast_to(_values(tree, self._known), rows) for tree in trees])
            values[~np.isfinite(values).all(axis=1)] = 0.0
            scales = np.abs(values).max(axis=1) + 1e-100
            scaled = _single(values / scales[:, None])
            sizes = np.array([size_of(tree) for tree in trees])
            self._shelves[unit] = _Shelf(trees, sizes, scales, scaled, scaled**2)
        return self._shelves[unit]


def _single(values: np.ndarray) -> np.ndarray:
    """Single precision, without the tiny values whose products would be slow subnormal numbers."""
    return np.where(np.abs(values) < 1e-9, 0.0, values).astype(np.float32)


def _leaders(gains: np.ndarray, count: int) -> np.ndarray:
    top = np.argpartition(-gains, count)[:count]
    return top[np.argsort(-gains[top], kind="stable")]


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return rows
    rows = rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-300)
    strengths, axes = np.linalg.eigh(rows @ rows.T)
    kept = strengths > 1e-10 * strengths[-1]
    return (axes[:, kept] / np.sqrt(strengths[kept])).T @ rows
