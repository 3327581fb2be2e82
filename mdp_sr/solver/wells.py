"""Wells: regions that a chain does not leave for a very long time, if ever.

A cheap one sets the long-run average, even if only a climb against the drift leads there. Improving one
decision at a time does not find it, since the gain of each step is lost in the rounding of values that large.
So wells are looked for under a slight discount, and a way there is read from the graph of the options.
"""

from collections.abc import Iterator

import numpy as np

from mdp_sr.solver.bellman import improve, option_values
from mdp_sr.solver.chain import chain_of, classes, reachable
from mdp_sr.solver.linear.factors import factorise
from mdp_sr.solver.outcome import Outcome
from mdp_sr.solver.problem import Problem, Tables

_LONG = 1e9
"""Events. A value that sums as many shows a decision only if it changes the cost rate by a thousandth."""
_RARE = 1e-9


def may_hide_well(problem: Problem, outcome: Outcome) -> bool:
    """Whether the start leads to a value too large to compare, or to a cheaper closed class."""
    tables, gains, bias = problem.tables, outcome.gains, np.abs(outcome.bias)
    long, cheaper = _LONG / tables.total.max(), outcome.gain - _RARE * outcome.gross
    if bias[bias.argmax()] <= long * outcome.gross and gains[gains.argmin()] >= cheaper:
        return False
    hidden = (bias > long * (outcome.gross + np.abs(outcome.cost_rates))) | (
        (gains < cheaper) & ~outcome.reached
    )
    return bool((hidden & reachable(tables, problem.start)).any())


def ways_to_wells(discounted: Problem, local: np.ndarray, best: Outcome) -> Iterator[np.ndarray]:
    """For each well that is cheaper than `best` and that it misses, a policy that makes for it.

    `local` is optimal under the discount, and is kept inside the well.
    """
    tables, start = discounted.tables, discounted.start
    chain = chain_of(tables, local)
    member, _ = classes(chain.first, chain.successor, start, True)
    system = factorise(chain, member, np.empty(0, np.int64))

    def later(vector: np.ndarray, forwards: bool = False) -> np.ndarray:
        """After three discounted stays, of which each leaves little of the way into a well."""
        for _ in range(3):
            vector = tables.discount_rate * (system.solve_transposed if forwards else system.solve)(vector)
        return vector

    rates = np.where(reachable(tables, start), later(chain.cost), np.inf)
    while rates[cheapest := rates.argmin()] < best.gain - _RARE * best.gross:
        shares = later(1.0 * (np.arange(rates.size) == cheapest), forwards=True)
        if best.probability[inside := shares > _RARE].sum() < 0.5:
            yield np.where(inside, local, _towards(tables, local, int(shares.argmax())))
        rates[later(1.0 * inside) > _RARE] = rates[cheapest] = np.inf


def _towards(tables: Tables, chosen: np.ndarray, goal: int) -> np.ndarray:
    """Of the options that can bring the goal nearer, those that are expected to bring it nearest."""
    steps, after_action = _steps_to(tables, goal)
    actions, size = tables.first[1], steps.size
    free = tables._replace(impulse=np.zeros_like(tables.impulse), running=np.zeros_like(tables.running))
    values = option_values(free, np.zeros(size), np.minimum(steps, 2.0 * size))
    values[:actions][after_action[tables.group[:, None], tables.target[:actions]] > steps] = np.inf
    improve(tables.first, values, chosen := chosen.copy(), 0.0, np.zeros(size))
    return chosen


def _steps_to(tables: Tables, goal: int) -> tuple[np.ndarray, np.ndarray]:
    """The fewest actions and events to the goal: from each state, and from [group, state] after an action."""
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    first, target, size = tables.first, tables.target, tables.target.shape[1]
    edges = []
    for action, group in enumerate(tables.group):
        states = np.flatnonzero(target[action] >= 0)
        edges.append(((group + 1) * size + target[action, states], states))
    for group, slot in np.argwhere(tables.members >= 0):
        event = tables.members[group, slot]
        for move in target[first[event + 1] : first[event + 2]]:
            states = np.flatnonzero((move >= 0) & (tables.rate[event] > 0))
            edges.append((move[states], (group + 1) * size + states))
    heads, tails = np.hstack(edges).astype(np.int32)
    backwards = sparse.csr_array((np.ones(heads.size), (heads, tails)), (size + tables.total.size,) * 2)
    steps = dijkstra(backwards, indices=goal, unweighted=True)
    return steps[:size], steps[size:].reshape(-1, size)
