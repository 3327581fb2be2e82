"""Many programs as the rows of one table, which kernels go through faster than a list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.formula.expression import Formula, number
from mdp_sr.formula.group import Group, grouped, members
from mdp_sr.formula.program import Program, part, starts_of, to_formula, to_program
from mdp_sr.runtime.kernels import kernel

END = -1


@dataclass(frozen=True, eq=False)
class Programs:
    """A row holds one formula, or a group's end to end, and then END. A name is its place in `names`."""

    codes: np.ndarray
    operands: np.ndarray
    names: tuple[str, ...]

    @staticmethod
    def of(groups: Sequence[Group], names: tuple[str, ...]) -> Programs:
        rows = ([to_program(formula, names) for formula in members(group)] for group in groups)
        return Programs.stacked([Program(*map(np.hstack, zip(*row, strict=True))) for row in rows], names)

    @staticmethod
    def stacked(parts: Sequence[Program], names: tuple[str, ...]) -> Programs:
        """Each part is one row, or a table of several."""
        widths = np.repeat(
            [part.codes.shape[-1] for part in parts],
            [part.codes.size // part.codes.shape[-1] for part in parts],
        )
        used = np.arange(widths.max()) < widths[:, None]
        codes, operands = np.full(used.shape, END, np.int8), np.zeros(used.shape)
        codes[used], operands[used] = (
            np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True)
        )
        return Programs(codes, operands, names)

    def __len__(self) -> int:
        return len(self.codes)

    def __add__(self, other: Programs) -> Programs:
        return Programs.stacked([Program(each.codes, each.operands) for each in (self, other)], self.names)

    def take(self, rows: np.ndarray) -> Programs:
        return Programs(self.codes[rows], self.operands[rows], self.names)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The size of each row's largest formula."""
        return _lengths(self.codes)

    def formula(self, row: int) -> Group:
        trees = trees_of(row_of(self.codes, self.operands, int(row)))
        return grouped(_signed(to_formula(tree, self.names)) for tree in trees)


def _signed(formula: Formula) -> Formula:
    """A negated number becomes one node, as it is when its text is read."""
    if formula.op == "neg" and formula.args[0].op == "number":
        return number(-formula.args[0].value)
    return Formula(formula.op, tuple(map(_signed, formula.args))) if formula.args else formula


@kernel
def row_of(codes: np.ndarray, operands: np.ndarray, row: int) -> Program:
    size = 0
    while size < codes.shape[1] and codes[row, size] != END:
        size += 1
    program = Program(np.empty(size, np.int64), np.empty(size))
    for node in range(size):
        program.codes[node], program.operands[node] = codes[row, node], operands[row, node]
    return program


@kernel
def trees_of(row: Program) -> list[Program]:
    """The formulas of a row, which share their memory with it."""
    starts, last = starts_of(row.codes), row.codes.size - 1
    trees = [row][:0]
    while last >= 0:
        trees.insert(0, part(row, starts[last], last))
        last = starts[last] - 1
    return trees


@kernel
def _lengths(codes: np.ndarray) -> np.ndarray:
    lengths = np.zeros(len(codes), np.int64)
    for row in range(len(codes)):
        size = wanted = 0
        for node in range(codes.shape[1] - 1, -1, -1):
            code = codes[row, node]
            if code != END:
                size, wanted = (size + 1, wanted) if wanted else (1, 1)
                wanted += -1 if code <= op.NAME else 1 if code < op.NEG else 0
                lengths[row] = max(lengths[row], size)
    return lengths
