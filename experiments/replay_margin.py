"""How often a level that was tuned on one half hour of the guide's traffic misses its limit on the next.

A plain loop, which shares no code with `replay`, runs the later half hour.
"""

import argparse
import heapq
import warnings

import numpy as np
import pandas as pd
from replay_sample import bursty_logs

import mdp_sr

WORKERS, EPS = 24, 0.01


def lost(log, room):
    """For each request, by its time."""
    times = pd.to_datetime(log.time)
    free, ends, found = [0.0] * WORKERS, [], []
    for time, length in zip((times - times.min()).dt.total_seconds(), log.service_ms / 1000, strict=True):
        while ends and ends[0] <= time:
            heapq.heappop(ends)
        found.append(len(ends) >= room)
        if not found[-1]:
            heapq.heappush(ends, end := max(time, free[0]) + length)
            heapq.heapreplace(free, end)
    return pd.Series(found, times)


def outcomes(seed):
    earlier, later = bursty_logs(seed)
    policy = mdp_sr.ThresholdPolicy.from_formula("buffer", "36")
    columns = {"times": {"arrival": "time"}, "durations": {"service": "service_ms"}}
    for stretches in (1, 10):
        result = mdp_sr.replay(policy, earlier, **columns, c=WORKERS, eps=EPS, tune=True, stretches=stretches)
        losses = lost(later, room := result.tuned["thresholds"]["K"])
        yield {
            "stretches": stretches,
            "K": room,
            "later log missed": losses.mean() > EPS,
            "its tenths missed": np.mean(losses.resample("3min").mean() > EPS),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=40)
    warnings.simplefilter("ignore", mdp_sr.MdpSrWarning)
    rows = [row for seed in range(parser.parse_args().logs) for row in outcomes(seed)]
    print(pd.DataFrame(rows).groupby("stretches").mean().round(3))
