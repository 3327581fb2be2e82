"""A formula's working form during a search: nested tuples, which are cheap to build, hash and store.

A float is a constant that may be fitted, a string is a name, and a tuple is `(operator, *arguments)`.
`("power", base, 2.0)` is a power whose exponent is part of the shape, and so is never fitted.
"""

from collections.abc import Iterator
from typing import Any

from mdp_sr.formula.expression import Formula, name, number

Tree = Any
Path = tuple[int, ...]
"""The positions that lead from the root to a subtree."""


def to_tree(formula: Formula) -> Tree:
    if not formula.args:
        return formula.name or formula.value
    args = [to_tree(arg) for arg in formula.args]
    whole_power = formula.op == "pow" and type(args[1]) is float and args[1].is_integer()
    return ("power" if whole_power else formula.op, *args)


def to_formula(tree: Tree) -> Formula:
    if type(tree) is not tuple:
        return name(tree) if isinstance(tree, str) else number(tree)
    return Formula("pow" if tree[0] == "power" else tree[0], tuple(map(to_formula, tree[1:])))


def from_json(value: Any) -> Tree:
    """Undo JSON's change of tuples into lists."""
    return tuple(map(from_json, value)) if isinstance(value, list) else value


def size_of(tree: Tree) -> int:
    if type(tree) is not tuple:
        return 1
    return 1 + size_of(tree[1]) + (size_of(tree[2]) if len(tree) == 3 else 0)


def subtrees(tree: Tree, path: Path = ()) -> list[tuple[Path, Tree]]:
    """Every subtree with its path, in postfix order, which is also the order of a program's nodes."""
    found = []
    if type(tree) is tuple:
        for position in range(1, len(tree)):
            found += subtrees(tree[position], (*path, position))
    found.append((path, tree))
    return found


def replaced(tree: Tree, path: Path, subtree: Tree) -> Tree:
    if not path:
        return subtree
    position = path[0]
    return (*tree[:position], replaced(tree[position], path[1:], subtree), *tree[position + 1 :])


def with_constants(tree: Tree, values: Iterator[float]) -> Tree:
    """The same shape with its fitted constants replaced, from left to right."""
    if type(tree) is not tuple:
        return next(values) if type(tree) is float else tree
    first = with_constants(tree[1], values)
    if len(tree) == 2:
        return (tree[0], first)
    return (tree[0], first, tree[2] if tree[0] == "power" else with_constants(tree[2], values))
