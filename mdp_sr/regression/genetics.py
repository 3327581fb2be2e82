"""gplearn's programs and genetic operators, on our trees. No other file touches its private parts.

gplearn only builds and recombines programs here. Its own operators carry hidden guards, so that its
printed formula is not what it computes; scoring is therefore left to our kernels.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gplearn._program import _Program
from gplearn.functions import _Function

from mdp_sr.formula import OPERATORS
from mdp_sr.formula.trees import Tree

_FUNCTIONS = {key: _Function(None, key, operator.arity) for key, operator in OPERATORS.items()}
_FUNCTIONS["power"] = _Function(None, "power", 2)


class Genetics:
    """`terminals` are the leaves of new programs: every name, and any ready-made subtrees."""

    def __init__(
        self,
        terminals: Sequence[Tree],
        operators: Sequence[str],
        depth: tuple[int, int],
        point_rate: float,
        seed: int,
    ) -> None:
        self._terminals = terminals
        self._columns = {name: index for index, name in enumerate(terminals) if type(name) is str}
        self._random = np.random.RandomState(seed)
        functions = [_FUNCTIONS[key] for key in operators]
        # A seed formula may hold an operator of an arity that the operator set lacks.
        arities = {
            arity: [function for function in functions if function.arity == arity] or [_FUNCTIONS[spare]]
            for arity, spare in ((1, "neg"), (2, "add"))
        }
        self._program = _Program(
            function_set=functions,
            arities=arities,
            init_depth=depth,
            init_method="half and half",
            n_features=len(terminals),
            const_range=(-1.0, 1.0),
            metric=None,
            p_point_replace=point_rate,
            parsimony_coefficient=0.0,
            random_state=self._random,
        )

    def random_tree(self) -> Tree:
        return self._to_tree(iter(self._program.build_program(self._random)))

    def crossover(self, parent: Tree, donor: Tree) -> Tree:
        self._program.program = self._to_nodes(parent)
        return self._to_tree(iter(self._program.crossover(self._to_nodes(donor), self._random)[0]))

    def mutation(self, parent: Tree, kind: str) -> Tree:
        """`kind` is "subtree", "hoist" or "point"."""
        self._program.program = self._to_nodes(parent)
        return self._to_tree(iter(getattr(self._program, f"{kind}_mutation")(self._random)[0]))

    def _to_nodes(self, tree: Tree) -> list[Any]:
        """A prefix list of operator objects, an int for a column and a float for a constant."""
        if type(tree) is not tuple:
            return [self._columns[tree] if type(tree) is str else tree]
        nodes = [_FUNCTIONS[tree[0]]]
        for argument in tree[1:]:
            nodes += self._to_nodes(argument)
        return nodes

    def _to_tree(self, nodes: Iterator[Any]) -> Tree:
        node = next(nodes)
        if not isinstance(node, _Function):
            return float(node) if isinstance(node, float) else self._terminals[node]
        args = [self._to_tree(nodes) for _ in range(node.arity)]
        return ("pow" if node.name == "power" and type(args[1]) is not float else node.name, *args)
