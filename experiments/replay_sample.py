"""Write the manual's synthetic logs into a folder."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd


def synthetic_log(rows, seed):
    """For one worker: gamma gaps with an scv of 1.5, and gamma durations with an scv of 2."""
    rng = np.random.default_rng(seed)
    seconds = rng.gamma(1 / 1.5, 1.5 / 40, rows).cumsum()
    times = np.datetime64("2025-03-03T09:00") + np.rint(seconds * 1e6).astype("m8[us]")
    lengths = rng.gamma(1 / 2, 2 * 20, rows).round(2)
    return pd.DataFrame({"time": np.datetime_as_string(times, timezone="UTC"), "service_ms": lengths})


def bursty_logs(seed, minutes=30):
    """Two stretches of one log, for 24 workers, who can take 12 requests a second.

    About 7 come in a second, and 18 in a burst. Bursts last 4 s on average, with 26 s between them.
    Durations are lognormal, with a mean of 2 s.
    """
    rng, end = np.random.default_rng(seed), 2 * 60 * minutes
    stays = rng.exponential(np.tile([26, 4], end))
    stays = stays[: np.searchsorted(stays.cumsum(), end) + 1]
    counts = rng.poisson(stays * np.resize([7, 18], stays.size))
    seconds = np.sort(np.repeat(stays.cumsum(), counts) - np.repeat(stays, counts) * rng.random(counts.sum()))
    times = np.datetime64("2025-03-03T09:00") + np.rint(seconds * 1e3).astype("m8[ms]")
    lengths = np.ceil(2000 * rng.lognormal(-0.32, 0.8, seconds.size)).astype(int)
    log = pd.DataFrame({"time": np.datetime_as_string(times, timezone="UTC"), "service_ms": lengths})
    return log[seconds < end / 2], log[(end / 2 <= seconds) & (seconds < end)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("data"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logs = synthetic_log(20_000, options.seed), *bursty_logs(options.seed)
    for name, log in zip(("synthetic-requests", "bursty-earlier", "bursty-later"), logs, strict=True):
        log.to_csv(options.out / f"{name}.csv", index=False)
