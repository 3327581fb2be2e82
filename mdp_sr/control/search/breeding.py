"""New formulas from old ones, and what can be told about them without playing an episode."""

import math

import numpy as np

from mdp_sr.control.decisions import direct_actions
from mdp_sr.control.search.enumeration import BINARY, UNARY, policy_keys
from mdp_sr.control.search.population import rank_within
from mdp_sr.control.task import Outline
from mdp_sr.evolution.fitting import Rows, fit_constants, free_slots, linearise
from mdp_sr.evolution.intervals import is_defined_on
from mdp_sr.evolution.library import Library, Shape, below, enumerate_shapes
from mdp_sr.evolution.mutation import crossed, edited, folded, jittered, regrouped, to_digits, with_term
from mdp_sr.evolution.snapping import pruned
from mdp_sr.evolution.table import END, Programs, row_of, trees_of
from mdp_sr.formula import call, name, number
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.group import grouped
from mdp_sr.formula.program import Program, constant, copied, joined, part, spliced, to_program
from mdp_sr.policy.task_forms import Direct
from mdp_sr.runtime.kernels import kernel

DIGITS = 3
SHAPES, FITTED_PROBES = 400, 64
# Direct formulas act alike if their actions agree at every probe to within a part in this many.
LEVELS = 128
_OPERATORS = np.array([*BINARY, *BINARY, *UNARY])
_KNOTS = np.array([-1.0, 0.0, 1.0])


class Breeder:
    """Works on the probes `columns[variable, action, probe]`, of which the first should be visited states."""

    def __init__(self, outline: Outline, names: tuple[str, ...], columns: np.ndarray) -> None:
        form, starts = outline.variables, outline.box
        self.form, self.names, self.columns = form, names, np.ascontiguousarray(columns)
        # For each action, the box that holds the probes and the ranges of the starts.
        self.boxes = np.stack((columns.min(axis=2).T, columns.max(axis=2).T), axis=2)
        low, high = self.boxes[:, : len(starts)].transpose(2, 0, 1)
        np.minimum(low, starts[:, 0], out=low)
        np.maximum(high, starts[:, 1], out=high)
        points = np.arange(FITTED_PROBES)
        sample = np.ascontiguousarray(columns[:, points % columns.shape[1], points % columns.shape[2]])
        zeros, table = np.zeros(FITTED_PROBES), np.tile(_KNOTS, (FITTED_PROBES, 1))
        self.rows = Rows(sample, zeros, zeros, _KNOTS, table, True)
        unbounded = np.array([[-math.inf, math.inf]])
        self.bounds = form.choices if isinstance(form, Direct) else unbounded
        leaves = [Shape(name(text), 0, values) for text, values in zip(names, sample, strict=True)]
        sizes = [Shape(call("abs", leaf.formula), 0, abs(leaf.values)) for leaf in leaves]
        self.shapes = enumerate_shapes({1: leaves, 2: sizes}, ("add", "sub", "mul", "div"), SHAPES)
        self._entries = [to_program(shape.formula, names) for shape in self.shapes or leaves]

    def children(
        self,
        programs: Programs,
        parents: np.ndarray,
        donors: np.ndarray,
        limit: int,
        rng: np.random.Generator,
    ) -> Programs:
        """One for each row in `parents`, of at most `limit` nodes a formula."""
        # The first shapes of a length are drawn most, so no variable may always come first.
        library = Library.of({0.0: [self._entries[place] for place in rng.permutation(len(self._entries))]})
        table = programs.codes, programs.operands
        codes, operands = _breed(*table, parents, donors, self.rows, self.bounds, library, limit, rng)
        return Programs(codes, operands, self.names)

    def first_guesses(self, count: int, limit: int, rng: np.random.Generator) -> Programs:
        """Direct formulas to start from: constants and short shapes, at small and large scales."""
        shapes = [Shape(number(1), 0, np.ones(1)), *(s for s in self.shapes if s.formula.size <= limit)]
        groups = [grouped(number(0) for _ in self.bounds)]
        for _ in range(count - 1):
            parts = []
            for low, high in self.bounds:
                shape = shapes[int(len(shapes) * rng.random() ** 3)]
                weight = (high - low) / (np.median(abs(shape.values)) or 1) * 10 ** rng.uniform(-2, 1)
                factor = number(to_digits(weight * rng.choice((-1, 1)), 2))
                guess = call("mul", factor, shape.formula) if shape.formula.names else factor
                guess = guess if guess.size <= limit else shape.formula
                parts.append(guess if rng.random() * len(self.bounds) < 1.5 else number(0))
            groups.append(grouped(parts))
        guesses = Programs.of(groups, self.names)
        return guesses.take(rank_within(self.behaviours(guesses)) == 0)

    def behaviours(self, programs: Programs) -> np.ndarray:
        """One number per program; equal numbers mean the same actions at every probe."""
        if not isinstance(self.form, Direct):
            return policy_keys(programs, self.columns)
        arm, probe = np.indices((len(programs), self.columns.shape[2])).reshape(2, -1)
        states = self.columns.reshape(len(self.names), -1)
        actions = direct_actions(programs.codes, programs.operands, arm, probe, states, self.bounds)
        levels = np.rint(LEVELS * actions / np.diff(self.bounds)).astype(np.int64)
        weights = np.random.default_rng(0).integers(2**62, size=(len(actions), 1, states.shape[1]))
        return (levels.reshape(len(actions), len(programs), -1) * weights).sum(axis=(0, 2))

    def are_defined(self, programs: Programs) -> np.ndarray:
        """Whether each row is sure to be defined for every action on the whole box of states."""
        return _are_defined(programs.codes, programs.operands, self.boxes)


@kernel
def _are_defined(codes: np.ndarray, operands: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    defined = np.ones(len(codes), np.bool_)
    for row in range(len(codes)):
        program = row_of(codes, operands, row)
        for action in range(len(boxes)):
            defined[row] = defined[row] and is_defined_on(program, boxes[action])
    return defined


@kernel
def _breed(
    codes: np.ndarray,
    operands: np.ndarray,
    parents: np.ndarray,
    donors: np.ndarray,
    rows: Rows,
    bounds: np.ndarray,
    library: Library,
    limit: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A child differs from its parent in one formula of the group."""
    shape = parents.size, max(limit * len(bounds), codes.shape[1])
    new_codes, new_operands = np.full(shape, END, np.int8), np.zeros(shape)
    for child in range(parents.size):
        row = row_of(codes, operands, parents[child])
        donor_trees = trees_of(row_of(codes, operands, donors[child]))
        trees, which, first = trees_of(row), below(len(bounds), rng), 0
        for earlier in range(which):
            first += trees[earlier].codes.size
        parent, donor = trees[which], donor_trees[below(len(donor_trees), rng)]
        for _ in range(10):
            new = _mutant(parent, donor, rows, bounds[which], library, limit, rng)
            if new.codes.size <= limit and _is_allowed(new):
                row = spliced(row, first, first + parent.codes.size - 1, new)
                break
        for node in range(row.codes.size):
            value = row.operands[node]
            new_codes[child, node] = row.codes[node]
            new_operands[child, node] = to_digits(value, DIGITS) if row.codes[node] == op.NUMBER else value
    return new_codes, new_operands


@kernel
def _is_allowed(program: Program) -> bool:
    allowed = True
    for node in range(program.codes.size):
        allowed &= program.codes[node] != op.POW and abs(program.operands[node]) < 1e18
    return allowed


@kernel
def _mutant(
    parent: Program,
    donor: Program,
    rows: Rows,
    bounds: np.ndarray,
    library: Library,
    limit: int,
    rng: np.random.Generator,
) -> Program:
    if free_slots(parent, np.bool_(False)).max() >= 0 and rng.random() < 0.2:
        return jittered(parent, rng)
    child = parent
    for _ in range(4):
        for _ in range(below(child.codes.size, rng) // 2):
            child = regrouped(child, rng)
        values, units, draw = linearise(child, rows).values, np.zeros(child.codes.size), rng.random()
        if child.codes.size > limit or draw < 0.6:
            child = edited(child, values, units, _OPERATORS, library, child.codes.size > limit, rng)
        elif draw < 0.88:
            child = with_term(child, values, rows.columns, library, rng)
        else:
            child = crossed(child, units, donor, np.zeros(donor.codes.size), rng)
        child = pruned(folded(child))
        if child.codes.size <= limit and rng.random() < 0.7:
            break
    if rng.random() < (0.6 if child.codes.size < parent.codes.size else 0.2):
        # An index means the same at any scale, so it is fitted with a factor that is then dropped.
        size = child.codes.size
        child = joined(op.MUL, child, constant(1.0)) if bounds[1] == math.inf else copied(child)
        slots = free_slots(child, np.bool_(False))
        fit_constants(child, slots, imitation(parent, rows, bounds), np.int64(5), math.inf, 0.01)
        child = part(child, np.int64(0), size - 1)
        for node in range(size):  # A term that is not needed is fitted to a rounding error.
            child.operands[node] *= abs(child.operands[node]) > 1e-13
        child = pruned(child)
    return jittered(child, rng) if rng.random() < 0.5 else child


@kernel
def imitation(model: Program, rows: Rows, bounds: np.ndarray) -> Rows:
    """The loss of not acting as `model` does. Returns have no gradient, but this does.

    Where the model is past a bound, any value past that bound will do, and where it is undefined, any value.
    """
    target, slack = run(model.codes, model.operands, rows.columns), np.zeros(rows.target.size)
    for i in range(target.size):
        if math.isnan(target[i]):
            target[i], slack[i] = 0.0, math.inf
        elif not bounds[0] < target[i] < bounds[1]:
            slack[i] = 1e3 * (bounds[1] - bounds[0])
            target[i] = bounds[0] - slack[i] if target[i] <= bounds[0] else bounds[1] + slack[i]
    return Rows(rows.columns, target, slack, rows.knots, rows.table, rows.absolute)
