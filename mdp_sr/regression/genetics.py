"""gplearn's programs and genetic operators, on our formulas. No other file touches its private parts.

gplearn only builds and recombines programs here. Its own operators carry hidden guards, so that its
printed formula is not what it computes; scoring is therefore left to our kernels.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gplearn._program import _Program
from gplearn.functions import _Function

from mdp_sr.formula import OPERATORS, Formula, name, number

_FUNCTIONS = {key: _Function(None, key, operator.arity) for key, operator in OPERATORS.items()}


class Genetics:
    def __init__(
        self,
        names: Sequence[str],
        operators: Sequence[str],
        depth: tuple[int, int],
        seed: int,
    ) -> None:
        self._leaves = [name(key) for key in names]
        self._columns = {key: index for index, key in enumerate(names)}
        # A population soon repeats itself, so each program is converted once.
        self._to_nodes = functools.cache(self._nodes_of)
        self._formulas: dict[tuple, Formula] = {}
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
            n_features=len(names),
            const_range=(-1.0, 1.0),
            metric=None,
            p_point_replace=0.05,
            parsimony_coefficient=0.0,
            random_state=self._random,
        )

    def random_formula(self) -> Formula:
        return self._known(self._program.build_program(self._random))

    def crossover(self, parent: Formula, donor: Formula) -> Formula:
        self._program.program = self._to_nodes(parent)
        return self._known(self._program.crossover(self._to_nodes(donor), self._random)[0])

    def mutation(self, parent: Formula, kind: str) -> Formula:
        """`kind` is "subtree", "hoist" or "point"."""
        self._program.program = self._to_nodes(parent)
        return self._known(getattr(self._program, f"{kind}_mutation")(self._random)[0])

    def _nodes_of(self, formula: Formula) -> list[Any]:
        """A prefix list of operator objects, an int for a column and a float for a constant."""
        return [
            _FUNCTIONS.get(node.op) or self._columns.get(node.name, node.value) for node in formula.nodes()
        ]

    def _known(self, nodes: list[Any]) -> Formula:
        key = (*nodes, *map(type, nodes))  # The column 1 is not the number 1.0.
        if key not in self._formulas:
            self._formulas[key] = self._to_formula(iter(nodes))
        return self._formulas[key]

    def _to_formula(self, nodes: Iterator[Any]) -> Formula:
        node = next(nodes)
        if not isinstance(node, _Function):
            return number(node) if isinstance(node, float) else self._leaves[node]
        return Formula(node.name, tuple([self._to_formula(nodes) for _ in range(node.arity)]))
