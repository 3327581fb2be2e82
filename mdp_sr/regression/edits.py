"""Small changes to one node of a formula. Most keep its value about the same, so refitting starts close."""

import math
import random

from mdp_sr.formula import OPERATORS
from mdp_sr.formula.trees import Tree, replaced, subtrees
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.library import Library
from mdp_sr.regression.problem import Scorer


class Editor:
    def __init__(
        self,
        operators: tuple[str, ...],
        dimensions: Dimensions,
        library: Library,
        scorer: Scorer,
        rng: random.Random,
    ) -> None:
        self._dimensions, self._library, self._scorer, self._rng = dimensions, library, scorer, rng
        self._wrappers = [key for key in operators if key not in ("add", "sub", "mul", "div", "neg")]
        self._edits = [self._drop, self._drop, self._freeze, self._swap, self._attach, self._add_constant]
        self._edits += [self._wrap, self._wrap] * bool(self._wrappers)

    def edited(self, tree: Tree, shrink: bool) -> Tree:
        values = self._scorer.linearise(tree)[0]
        nodes = subtrees(tree)
        edit = self._rng.choice(self._edits[:4] if shrink else self._edits)
        inner = [index for index, (_, node) in enumerate(nodes) if type(node) is tuple]
        index = self._rng.choice(inner if inner and edit == self._drop else range(len(nodes)))
        path, node = nodes[index]
        typical = float(values[index, self._rng.randrange(values.shape[1])]) or 1.0
        return replaced(tree, path, edit(node, typical))

    def _drop(self, node: Tree, typical: float) -> Tree:
        return self._rng.choice(node[1:]) if type(node) is tuple else typical

    def _freeze(self, node: Tree, typical: float) -> Tree:
        return self._rng.gauss(0, 2) if type(node) is float else typical

    def _swap(self, node: Tree, typical: float) -> Tree:
        return self._library.any_shape(self._dimensions.of(node))

    def _attach(self, node: Tree, typical: float) -> Tree:
        op = self._rng.choice(("add", "sub", "mul", "div"))
        return (op, node, self._library.any_shape(self._dimensions.of(node) if op in ("add", "sub") else 0))

    def _add_constant(self, node: Tree, typical: float) -> Tree:
        nudge = self._rng.uniform(0.001, 0.01)
        return ("mul", 1 + nudge, node) if self._rng.random() < 0.5 else ("add", node, nudge * typical)

    def _wrap(self, node: Tree, typical: float) -> Tree:
        op, scale = self._rng.choice(self._wrappers), abs(typical)
        if type(node) is tuple and node[0] in ("sqrt", "power") and op == "pow":
            return ("pow", node[1], (0.5 if node[0] == "sqrt" else node[2]) + 0.01)
        if type(node) is tuple and node[0] in ("pow", "log", "sqrt") and self._rng.random() < 0.5:
            node = node[1]
        if op == "pow":
            return self._power(node)
        if OPERATORS[op].arity == 2:
            return (op, node, typical if self._rng.random() < 0.5 else self._swap(node, typical))
        if self._rng.random() < 0.5:
            return (op, node)
        if op == "sqrt" and self._rng.random() < 0.5:  # A soft floor under the value.
            return ("sqrt", ("add", ("power", node, 2.0), 0.1 * scale**2))
        if op == "log":
            return ("mul", typical / math.log(2), ("log", ("add", ("div", node, typical), 1.0)))
        return ("mul", typical, (op, ("div", node, typical)))

    def _power(self, node: Tree) -> Tree:
        draw = self._rng.random()
        if draw < 0.6:
            return ("pow", node, self._rng.gauss(1, 0.05))
        shape = self._library.any_shape(0)
        if draw < 0.8:
            return ("mul", node, ("pow", shape, self._rng.gauss(0, 0.05)))
        return ("pow", node, shape) if draw < 0.9 else ("pow", shape, node)
