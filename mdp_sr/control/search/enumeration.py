"""All short formulas, reduced to the shortest one of each policy.

Leaves are the variables and 1, 2, 3, 5, 7; operators are + - * / min max, negation, inv, abs, sqrt and log
(Maes, Fonteneau, Wehenkel and Ernst, 2012). Two formulas are one policy if they have the same set of
best actions at every probe. Trees are built from the leaves up on their probe values; a tree whose
values were seen before is not built upon, and the two longest levels are never stored.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.table import Programs, row_of
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import apply_binary, apply_unary, run
from mdp_sr.formula.program import Program
from mdp_sr.runtime import progress
from mdp_sr.runtime.kernels import kernel

CONSTANTS = (1.0, 2.0, 3.0, 5.0, 7.0)
BINARY = (op.ADD, op.SUB, op.MUL, op.DIV, op.MIN, op.MAX)
UNARY = (op.NEG, op.ABS, op.INV, op.SQRT, op.LOG)
_SYMMETRIC = (op.ADD, op.MUL, op.MIN, op.MAX)
_BLOCK_VALUES = 2**20


def count_formulas(variables: int, max_length: int) -> int:
    """The number of trees with at most `max_length` nodes."""
    counts = [0, variables + len(CONSTANTS)]
    for length in range(2, max_length + 1):
        pairs = sum(counts[left] * counts[length - 1 - left] for left in range(1, length - 1))
        counts.append(len(UNARY) * counts[-1] + len(BINARY) * pairs)
    return sum(counts[: max_length + 1])


class _Trees(NamedTuple):
    """Trees of one length."""

    codes: np.ndarray
    operands: np.ndarray
    """With `codes`, each tree's Program as a row."""
    values: np.ndarray
    """[tree, (action, probe)], NaN where invalid."""
    acts: np.ndarray
    """Whether the tree names a variable that depends on the action."""

    def programs(self, rows: np.ndarray) -> Program:
        return Program(self.codes[rows], self.operands[rows])


class _Block(NamedTuple):
    """The trees code(left[i], right[j]); a unary operator ignores the right."""

    code: int
    left: _Trees
    i: np.ndarray
    right: _Trees
    j: np.ndarray

    def take(self, rows: np.ndarray) -> "_Block":
        return self._replace(i=self.i[rows], j=self.j[rows])

    def programs(self) -> Program:
        right = [self.right.programs(self.j)] if self.code in BINARY else []
        root = Program(np.full((self.i.size, 1), self.code, np.int8), np.zeros((self.i.size, 1)))
        return Program(*map(np.hstack, zip(self.left.programs(self.i), *right, root, strict=True)))

    def acts(self) -> np.ndarray:
        return self.left.acts[self.i] | self.right.acts[self.j]


def distinct_policies(columns: np.ndarray, names: tuple[str, ...], max_length: int) -> Programs:
    """The first formula of each policy on `columns[variable, action, probe]`, shortest first."""
    weights = _weights(columns)
    levels = {1: _leaves(columns)}
    seen_values: set[int] = set(_hashes(levels[1].values, weights).tolist())
    seen_policies: set[int] = set()
    found: list[Program] = []
    # The longest trees with a unary root are met early, but stand for a policy only if no other tree does.
    deferred: list[tuple[Program, np.ndarray]] = []
    seen_deferred: set[int] = set()

    def keep(trees: _Trees) -> None:
        found.append(trees.programs(_unseen(_policy_keys(trees.values, weights), seen_policies)))

    keep(levels[1])
    with progress("grouping formulas", None) as advance:
        for length in range(2, max_length):
            stored = []
            for block in (*_binary_blocks(levels, length), *_unary_blocks(levels[length - 1])):
                keep(trees := _build(block, weights, seen_values))
                if length < max_length - 1:
                    stored.append(trees)
                else:
                    deferred += [_new_policies(top, weights, seen_deferred) for top in _unary_blocks(trees)]
                advance(block.i.size, f"length {length}")
            if stored:
                levels[length] = _Trees(*map(np.concatenate, zip(*stored, strict=True)))
        for block in _unary_blocks(levels[1]) if max_length == 2 else _binary_blocks(levels, max_length):
            found.append(_new_policies(block, weights, seen_policies)[0])
            advance(block.i.size, f"length {max_length}")
    for (codes, operands), keys in deferred:
        rows = _unseen(keys, seen_policies)
        found.append(Program(codes[rows], operands[rows]))
    return Programs.stacked(found, names)


def policy_keys(programs: Programs, columns: np.ndarray) -> np.ndarray:
    """One number per program; equal numbers mean the same best actions at every probe."""
    flat = columns.reshape(len(columns), -1)
    return _row_keys(programs.codes, programs.operands, flat, _weights(columns))


def _weights(columns: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=columns.shape[1:], dtype=np.uint64)


def _leaves(columns: np.ndarray) -> _Trees:
    """Constants come first, so that the random policy is called 1."""
    codes = np.array([op.NUMBER] * len(CONSTANTS) + [op.NAME] * len(columns), np.int8)
    operands = np.array([*CONSTANTS, *range(len(columns))])
    values = np.array([*(np.full(columns.shape[1:], constant) for constant in CONSTANTS), *columns])
    acts = (values != values[:, :1]).any(axis=(1, 2))
    return _Trees(codes[:, None], operands[:, None], values.reshape(len(values), -1), acts)


def _binary_blocks(levels: dict[int, _Trees], length: int) -> Iterator[_Block]:
    for code in BINARY:
        for left_length in range(length - 2, 0, -1):
            right_length = length - 1 - left_length
            if code in _SYMMETRIC and left_length < right_length:
                continue
            left, right = levels[left_length], levels[right_length]
            for pairs in _chunks(len(left.acts) * len(right.acts), left):
                i, j = np.divmod(pairs, len(right.acts))
                block = _Block(code, left, i, right, j)
                yield block.take(i >= j) if code in _SYMMETRIC and left is right else block


def _unary_blocks(trees: _Trees) -> Iterator[_Block]:
    for code in UNARY:
        for rows in _chunks(len(trees.acts), trees):
            yield _Block(code, trees, rows, trees, rows)


def _chunks(count: int, like: _Trees) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_VALUES // like.values.shape[1])
    return (np.arange(first, min(first + step, count)) for first in range(0, count, step))


def _build(block: _Block, weights: np.ndarray, seen_values: set[int]) -> _Trees:
    values = _block_values(block.code, block.left.values, block.i, block.right.values, block.j)
    new = _unseen(_hashes(values, weights), seen_values)
    return _Trees(*block.take(new).programs(), values[new], block.acts()[new])


def _new_policies(block: _Block, weights: np.ndarray, seen: set[int]) -> tuple[Program, np.ndarray]:
    """The trees whose policy is unseen, with its key. Their values are not kept."""
    block = block.take(block.acts())
    keys = _block_keys(block.code, block.left.values, block.i, block.right.values, block.j, weights)
    new = _unseen(keys, seen)
    return block.take(new).programs(), keys[new]


def _unseen(keys: np.ndarray, seen: set[int]) -> np.ndarray:
    """The rows whose key is new, which are then seen."""
    rows = []
    for row, key in enumerate(keys.tolist()):
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return np.array(rows, np.int64)


@kernel
def _apply(code: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    if code < op.NEG:
        apply_binary(code, left, right, out)
    else:
        apply_unary(code, left, out)


@kernel
def _block_values(code: int, left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray) -> np.ndarray:
    values = np.empty((i.size, left.shape[1]))
    for row in range(i.size):
        out = values[row]
        _apply(code, left[i[row]], right[j[row]], out)
        for k in range(out.size):
            out[k] = out[k] + 0.0 if abs(out[k]) < np.inf else np.nan  # One zero and one NaN, for hashing.
    return values


@kernel
def _block_keys(
    code: int, left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    keys, index, best = np.empty(i.size, np.uint64), np.empty(weights.size), np.empty(weights.shape[1])
    for row in range(i.size):
        _apply(code, left[i[row]], right[j[row]], index)
        keys[row] = _key(index, best, weights)
    return keys


@kernel
def _row_keys(codes: np.ndarray, operands: np.ndarray, flat: np.ndarray, weights: np.ndarray) -> np.ndarray:
    keys, best = np.empty(len(codes), np.uint64), np.empty(weights.shape[1])
    for row in range(len(codes)):
        program = row_of(codes, operands, row)
        keys[row] = _key(run(program.codes, program.operands, flat), best, weights)
    return keys


@kernel
def _policy_keys(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    keys, best = np.empty(len(values), np.uint64), np.empty(weights.shape[1])
    for row in range(len(values)):
        keys[row] = _key(values[row], best, weights)
    return keys


@kernel
def _key(index: np.ndarray, best: np.ndarray, weights: np.ndarray) -> np.uint64:
    """The sum of the random weights of the best actions. Where none is valid, all are best."""
    actions, probes = weights.shape
    for probe in range(probes):
        best[probe] = -np.inf
    for action in range(actions):
        row = index[action * probes : (action + 1) * probes]
        for probe in range(probes):
            value = row[probe]
            best[probe] = value if (value > best[probe]) & (value < np.inf) else best[probe]
    key = np.uint64(0)
    for action in range(actions):
        row, weight = index[action * probes : (action + 1) * probes], weights[action]
        for probe in range(probes):
            key += weight[probe] * np.uint64((row[probe] == best[probe]) | (best[probe] == -np.inf))
    return key


@kernel
def _hashes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    bits, factors = values.view(np.uint64), weights.ravel()
    hashes = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        total = np.uint64(0)
        for k in range(factors.size):
            # Folding the upper half down keeps sign and exponent from overflowing out of the product.
            total += (bits[row, k] ^ (bits[row, k] >> np.uint64(32))) * factors[k]
        hashes[row] = total
    return hashes
