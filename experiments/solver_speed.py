"""Time the solver beside mdptoolbox-hiive and mdpsolver, on one core and the same write-behind instances.

Our time includes building the instance and reading its thresholds. The peers get their matrices free, and
stop once their bounds on the cost are within --tolerance, relatively; our cost is exact.
"""

import argparse
import time

import mdpsolver
import numpy as np
from hiive.mdptoolbox import mdp
from scipy import sparse
from scipy.sparse.linalg import spsolve
from threadpoolctl import threadpool_limits

import mdp_sr


def uniformised(lam, beta1, a, b, Q, B):
    """Matrices for store and flush, written without mdp_sr. A forbidden action copies the other."""
    x, y = (grid.ravel() for grid in np.indices((Q + 1, B + 1)))
    state, pace = np.arange(x.size), lam + max(1 / beta1, 1 / (a + b))
    can_store, can_flush = (x > 0) & (y < B), y > 0
    matrices = []
    for stores in (can_store, can_store & ~can_flush):
        service = np.where(stores, 1 / beta1, can_flush / (a + b * y)) / pace
        served = np.where(stores, state - B, state - y)
        arrived = np.where(x < Q, state + B + 1, state)
        chances = np.concatenate([np.full(x.size, lam / pace), service, 1 - lam / pace - service]).clip(0)
        matrices.append(
            sparse.csr_matrix((chances, (np.tile(state, 3), np.concatenate([arrived, served, state]))))
        )
    return matrices, np.column_stack([x + y, x + y]).astype(float)


def cost_of(policy, matrices, costs):
    second, size = sparse.diags(np.asarray(policy, float)), len(costs)
    chain = second @ matrices[1] + (sparse.eye(size) - second) @ matrices[0]
    system = sparse.hstack([np.ones((size, 1)), (sparse.eye(size) - chain).tocsc()[:, 1:]])
    return spsolve(system.tocsc(), costs[np.arange(size), policy])[0]


def run_hiive(matrices, costs, span):
    solver = mdp.RelativeValueIteration(matrices, -costs, span, 10**6, skip_check=True)
    solver.gamma = 1.0
    start = time.process_time()
    solver.run()
    return time.process_time() - start, solver.policy


def run_mdpsolver(matrices, costs, span):
    rows = [matrix.tolil() for matrix in matrices]
    solver = mdpsolver.model()
    solver.mdp(
        rewards=(-costs).tolist(),
        tranMatProbs=[list(pair) for pair in zip(*(matrix.data for matrix in rows), strict=True)],
        tranMatColumns=[list(pair) for pair in zip(*(matrix.rows for matrix in rows), strict=True)],
    )
    start = time.process_time()
    solver.solve(criterion="average", tolerance=span, parallel=False)
    return time.process_time() - start, solver.getPolicy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=40)
    parser.add_argument("--tolerance", type=float, default=1e-8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    model = mdp_sr.load_model("write-behind")
    sample = mdp_sr.load_design(model).instances().sample(options.instances, random_state=options.seed)
    instances = sample.to_dict("records")
    mdp_sr.solve(model(**instances[0]))  # Loads the kernels.
    seconds, worst_gap = [], 0.0
    for values in instances:  # Taking turns puts all three under the same load.
        start = time.process_time()
        optimal = mdp_sr.solve(model(**values)).cost
        seconds.append([time.process_time() - start])
        matrices, costs = uniformised(**values)
        for peer in (run_hiive, run_mdpsolver):
            spent, policy = peer(matrices, costs, options.tolerance * optimal)
            seconds[-1].append(spent)
            worst_gap = max(worst_gap, abs(cost_of(policy, matrices, costs) / optimal - 1))
    times = 1000 * np.array(seconds)
    print(f"{len(instances)} instances; peers' costs within {worst_gap:.1e} of ours, relatively")
    for name, column in zip(("mdp-sr", "hiive", "mdpsolver"), times.T, strict=True):
        print(f"{name:10} mean {column.mean():7.2f} ms   {column.sum() / times[:, 0].sum():5.1f} times ours")
    ratios = times[:, 1:].min(axis=1) / times[:, 0]
    print(f"against each one's faster peer: median {np.median(ratios):.1f}, least {ratios.min():.1f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
