"""Time the solver on three and four unbounded queues in series, beside mdptoolbox-hiive and mdpsolver.

Our time includes finding a wide enough truncation, and confirming it on a wider one. The peers get the
matrices of the narrower truncation free, and solve that alone.
"""

import time
import tracemalloc

import numpy as np
from scipy import sparse
from solver_speed import run_hiive, run_mdpsolver
from threadpoolctl import threadpool_limits

import mdp_sr
from mdp_sr import Action, Event, Model, Parameter, State, Threshold

# Stations, load and the price of a rejection. At 200 hardly anyone is rejected, so every queue runs long.
CASES = [(3, 0.6, 20), (3, 0.6, 200), (4, 0.7, 20), (4, 0.7, 40)]
TOLERANCE = 1e-8


def line(stations):
    names = "abcd"[:stations]

    def cost_rate(self, s):
        return sum(getattr(s, name) for name in names)

    def events(self, s):
        choice = [Action("admit", to={"a": s.a + 1}), Action("reject", cost=self.r)]
        yield Event("arrival", self.lam, choose=choice)
        for position, name in enumerate(names):
            onward = {after: getattr(s, after) + 1 for after in names[position + 1 : position + 2]}
            yield Event(name, 1, when=getattr(s, name) > 0, to={name: getattr(s, name) - 1} | onward)

    members = {"lam": Parameter(), "r": Parameter(), "thresholds": {"T": Threshold("reject", on="a")}}
    members |= {"cost_rate": cost_rate, "events": events} | {name: State(0, None) for name in names}
    return type("Line", (Model,), members)


def uniformised(shape, lam, r):
    """Matrices and cost rates for admit and reject, written without mdp_sr."""
    queues, steps = np.indices(shape).reshape(len(shape), -1), np.eye(len(shape) + 1, len(shape), dtype=int)
    size, pace = queues.shape[1], lam + len(shape)

    def moved(step, possible):
        after = np.ravel_multi_index(queues + step[:, None] * possible, shape, mode="clip")
        return sparse.csr_matrix((np.full(size, 1 / pace), (np.arange(size), after)), (size, size))

    services = sum(moved(steps[k + 1] - steps[k], queues[k] > 0) for k in range(len(shape)))
    full, holding = queues[0] == shape[0] - 1, queues.sum(axis=0)
    matrices = [services + lam * moved(steps[0], admitted) for admitted in (~full, False)]
    return matrices, np.column_stack([holding + lam * r * full, holding + lam * r])


def main():
    mdp_sr.solve(line(3)(lam=0.5, r=100))  # Loads the kernels.
    for stations, load, price in CASES:
        instance, start = line(stations)(lam=load, r=price), time.process_time()
        solution = mdp_sr.solve(instance)
        ours = time.process_time() - start
        tracemalloc.start()
        mdp_sr.solve(instance)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        shape = [axis.size for axis in solution.truncation]
        arrays = uniformised(shape, load, price)
        hiive, other = (peer(*arrays, TOLERANCE * solution.cost)[0] for peer in (run_hiive, run_mdpsolver))
        print(
            f"{stations} queues, load {load}, price {price}: {shape}, converged {solution.converged}, "
            f"{ours:.2f} s, {peak / 1e6:.0f} MB; hiive {hiive:.2f} s, mdpsolver {other:.2f} s; "
            f"{min(hiive, other) / ours:.1f} times the faster peer",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
