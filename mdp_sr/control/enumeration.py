"""All short formulas, reduced to the shortest one of each policy.

Leaves are the variables and 1, 2, 3, 5, 7; operators are + - * / min max, negation, inv, abs, sqrt and log
(Maes, Fonteneau, Wehenkel and Ernst, 2012). Two formulas are one policy if they have the same set of
best actions at every probe. Trees are built from the leaves up on their probe values; a tree whose
values were seen before is not built upon, and the two longest levels are never stored.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.control.programs import END, Programs
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import apply_binary, apply_unary, run
from mdp_sr.runtime import progress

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
    """Trees of one length. A token is a leaf's number, or minus an operator's code."""

    tokens: np.ndarray
    values: np.ndarray
    """[tree, (action, probe)], NaN where invalid."""
    acts: np.ndarray
    """Whether the tree names a variable that depends on the action."""


class _Block(NamedTuple):
    """The trees code(left[i], right[j]); a unary operator ignores the right."""

    code: int
    left: _Trees
    i: np.ndarray
    right: _Trees
    j: np.ndarray

    def take(self, rows: np.ndarray) -> "_Block":
        return self._replace(i=self.i[rows], j=self.j[rows])

    def tokens(self) -> np.ndarray:
        right = [self.right.tokens[self.j]] if self.code in BINARY else []
        return np.hstack((self.left.tokens[self.i], *right, np.full((self.i.size, 1), -self.code, np.int16)))

    def acts(self) -> np.ndarray:
        return self.left.acts[self.i] | self.right.acts[self.j]


def distinct_policies(columns: np.ndarray, names: tuple[str, ...], max_length: int) -> Programs:
    """The first formula of each policy on `columns[variable, action, probe]`, shortest first."""
    weights = _weights(columns)
    # Constants come first, so that the random policy is called 1.
    leaves = np.vstack(
        (np.repeat(CONSTANTS, weights.size).reshape(-1, weights.size), *columns.reshape(len(names), 1, -1))
    )
    shaped = leaves.reshape(-1, *weights.shape)
    acts = (shaped != shaped[:, :1]).any(axis=(1, 2))
    levels = {1: _Trees(np.arange(len(leaves), dtype=np.int16)[:, None], leaves, acts)}
    seen_values: set[int] = set(_hashes(leaves, weights).tolist())
    seen_policies: set[int] = set()
    found = [levels[1].tokens[_unseen(_policy_keys(leaves, weights), seen_policies)]]
    longest: list[tuple[np.ndarray, np.ndarray]] = []

    def keys_of(block: _Block) -> tuple[_Block, np.ndarray]:
        block = block.take(block.acts())
        return block, _block_keys(
            block.code, block.left.values, block.i, block.right.values, block.j, weights
        )

    with progress("grouping formulas", None) as advance:
        for length in range(2, max_length):
            stored = []
            for block in (*_binary_blocks(levels, length), *_unary_blocks(levels[length - 1])):
                trees = _build(block, weights, seen_values)
                found.append(trees.tokens[_unseen(_policy_keys(trees.values, weights), seen_policies)])
                if length < max_length - 1:
                    stored.append(trees)
                else:
                    longest += [(top.tokens(), keys) for top, keys in map(keys_of, _unary_blocks(trees))]
                advance(block.i.size, f"length {length}")
            if stored:
                levels[length] = _Trees(*map(np.concatenate, zip(*stored, strict=True)))
        on_leaves = _unary_blocks(levels[1]) if max_length == 2 else ()
        for block, keys in map(keys_of, (*_binary_blocks(levels, max_length), *on_leaves)):
            found.append(block.take(_unseen(keys, seen_policies)).tokens())
            advance(block.i.size, f"length {max_length}")
        found += [tokens[_unseen(keys, seen_policies)] for tokens, keys in longest]
    return _programs(found, names, max_length)


def policy_keys(programs: Programs, columns: np.ndarray) -> np.ndarray:
    """One number per program; equal numbers mean the same best actions at every probe."""
    flat = columns.reshape(len(columns), -1)
    rows = zip(programs.codes.astype(np.int64), programs.operands, programs.lengths, strict=True)
    values = np.array([run(codes[:length], operands[:length], flat) for codes, operands, length in rows])
    return _policy_keys(values, _weights(columns))


def _weights(columns: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=columns.shape[1:], dtype=np.uint64)


def _binary_blocks(levels: dict[int, _Trees], length: int) -> Iterator[_Block]:
    for code in BINARY:
        for left_length in range(length - 2, 0, -1):
            right_length = length - 1 - left_length
            if code in _SYMMETRIC and left_length < right_length:
                continue
            left, right = levels[left_length], levels[right_length]
            width, step = len(right.acts), _block_size(left)
            for first in range(0, len(left.acts) * width, step):
                pairs = np.arange(first, min(first + step, len(left.acts) * width))
                i, j = pairs // width, pairs % width
                block = _Block(code, left, i, right, j)
                yield block.take(i >= j) if code in _SYMMETRIC and left is right else block


def _unary_blocks(trees: _Trees) -> Iterator[_Block]:
    step = _block_size(trees)
    for code in UNARY:
        for first in range(0, len(trees.acts), step):
            rows = np.arange(first, min(first + step, len(trees.acts)))
            yield _Block(code, trees, rows, trees, rows)


def _block_size(trees: _Trees) -> int:
    return max(1, _BLOCK_VALUES // trees.values.shape[1])


def _build(block: _Block, weights: np.ndarray, seen_values: set[int]) -> _Trees:
    values = _block_values(block.code, block.left.values, block.i, block.right.values, block.j)
    new = _unseen(_hashes(values, weights), seen_values)
    return _Trees(block.take(new).tokens(), values[new], block.acts()[new])


def _unseen(keys: np.ndarray, seen: set[int]) -> np.ndarray:
    """The rows whose key is new, which are then seen."""
    rows = []
    for row, key in enumerate(keys.tolist()):
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return np.array(rows, np.int64)


def _programs(found: list[np.ndarray], names: tuple[str, ...], width: int) -> Programs:
    tokens = np.full((sum(map(len, found)), width), END, np.int16)
    first = 0
    for part in found:
        tokens[first : first + len(part), : part.shape[1]] = part
        first += len(part)
    kinds = [tokens == END, tokens < 0, tokens < len(CONSTANTS)]
    codes = np.select(kinds, [END, -tokens, op.NUMBER], op.NAME).astype(np.int8)
    operands = np.array([*CONSTANTS, *range(len(names))])[tokens.clip(0)] * (tokens >= 0)
    return Programs(codes, operands, names)


@njit(cache=True, error_model="numpy")
def _apply(code: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    if code < op.NEG:
        apply_binary(code, left, right, out)
    else:
        apply_unary(code, left, out)


@njit(cache=True, error_model="numpy")
def _block_values(code: int, left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray) -> np.ndarray:
    values = np.empty((i.size, left.shape[1]))
    for row in range(i.size):
        out = values[row]
        _apply(code, left[i[row]], right[j[row]], out)
        for k in range(out.size):
            out[k] = out[k] + 0.0 if abs(out[k]) < np.inf else np.nan  # One zero and one NaN, for hashing.
    return values


@njit(cache=True, error_model="numpy")
def _block_keys(
    code: int, left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    keys, index, best = np.empty(i.size, np.uint64), np.empty(weights.size), np.empty(weights.shape[1])
    for row in range(i.size):
        _apply(code, left[i[row]], right[j[row]], index)
        keys[row] = _key(index, best, weights)
    return keys


@njit(cache=True)
def _policy_keys(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    keys, best = np.empty(len(values), np.uint64), np.empty(weights.shape[1])
    for row in range(len(values)):
        keys[row] = _key(values[row], best, weights)
    return keys


@njit(cache=True)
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


@njit(cache=True)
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
