"""How one queue's index moves with its own inputs, all over a design."""

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.formula import Formula
from mdp_sr.formula.derivatives import derivative
from mdp_sr.policy import ThresholdPolicy

_MOST_CELLS = 1_000_000


def index_changes(
    policy: ThresholdPolicy, key: str, instances: pd.DataFrame, picked: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The index of a random queue in a random state of each `picked` instance, and how it moves."""
    signature, formula, names = policy.signature, policy.expanded[key], domain.analysed_names(policy, key)
    slopes = {
        name: derivative(formula, name, signature.each) for name in names if name in signature.parameters
    }
    counts = instances[signature.each[0]].map(len).to_numpy()
    picked = picked[: _MOST_CELLS // counts.max()]
    values, changes = [], {name: list[np.ndarray]() for name in names}
    for count in np.unique(counts[picked]):
        rows = instances.iloc[picked[counts[picked] == count]]
        point = {name: np.array(rows[name].tolist(), float).reshape(len(rows), -1) for name in rows}
        for name in signature.variables:
            # Cubing favours the low states, where an index bends most.
            unit = rng.random((len(rows), count if name in signature.each else 1)) ** 3
            point[name] = domain.state_at(policy, name, point, unit)
        own = rng.integers(count, size=(len(rows), 1)) == np.arange(count)
        values.append(_own(formula, point, own))
        for name in names:
            if name in slopes:
                scale = np.broadcast_to(np.where(point[name], np.abs(point[name]), 1), own.shape)[own]
                changes[name].append(_own(slopes[name], point, own) * scale)
            else:
                step = own | (name not in signature.each)
                following = np.minimum(point[name] + step, domain.state_bounds(policy, name, point)[1])
                changes[name].append(_own(formula, point | {name: following}, own) - values[-1])
    return np.concatenate(values), {name: np.concatenate(parts) for name, parts in changes.items()}


def _own(formula: Formula, point: dict[str, np.ndarray], own: np.ndarray) -> np.ndarray:
    return formula.evaluate(point)[own]
