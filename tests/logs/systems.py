"""Models, and naive simulators of them that share no code with a replay."""

import heapq

import numpy as np
import pandas as pd

from mdp_sr import Action, Duration, Event, Mode, Model, Parameter, State, Threshold, ThresholdPolicy, replay


def bursty_log(rate, rows=600, seed=0):
    """Durations have a mean of 1."""
    rng = np.random.default_rng(seed)
    gaps = rng.exponential(np.repeat(rng.choice([0.4, 1.6], rows // 20), 20) / rate)
    return pd.DataFrame(
        {"time": gaps.cumsum() - gaps[0], "a": rng.gamma(2, 0.5, rows), "b": rng.random(rows)}
    )


def run(model, rule, log, durations=None, times=None, **options):
    durations = {"service": "a"} if durations is None else durations
    policy = ThresholdPolicy.from_formula(model, rule)
    return replay(policy, log, times=times or {"arrival": "time"}, durations=durations, **options)


def figures(waits):
    p50, p95, p99 = np.percentile(waits, [50, 95, 99])
    return {"mean": np.mean(waits), "p50": p50, "p95": p95, "p99": p99, "max": np.max(waits)}


def first_come(times, lengths, servers, room=np.inf):
    """The start of each request's service, or NaN if it found no room."""
    free, ends, starts = [0.0] * servers, [], []
    for time, length in zip(times, lengths, strict=True):
        while ends and ends[0] <= time:
            heapq.heappop(ends)
        starts.append(max(time, free[0]) if len(ends) < room else np.nan)
        if len(ends) < room:
            heapq.heapreplace(free, starts[-1] + length)
            heapq.heappush(ends, starts[-1] + length)
    return np.array(starts)


class Scaler(Model):
    """After each event, it may add a server or remove one, be it at work or not."""

    lam, mu = Parameter(), Parameter()
    n, k = State(0, None), State(1, 4)
    thresholds = {
        "up": Threshold("add", on="n", over=()),
        "down": Threshold("remove", on="n", over=(), direction="below"),
    }

    def cost_rate(self, s):
        return s.k

    def actions(self, s):
        yield Action("hold")
        yield Action("add", allowed=s.k < 4, cost=0.5, to={"k": s.k + 1})
        yield Action("remove", allowed=s.k > 1, to={"k": s.k - 1})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", self.mu * np.minimum(s.n, s.k), to={"n": s.n - 1})


class GeneralScaler(Scaler):
    scv = Parameter(default=1)

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event(
            "service", Duration(1 / self.mu, self.scv, servers=np.minimum(s.n, s.k)), to={"n": s.n - 1}
        )


def scaled(log, up, down):
    """The cost and the waits. The k oldest requests are served, and the others keep their work left."""
    times, left, waits = log.time.tolist(), log.a.tolist(), [0.0] * len(log)
    now, cost, k, present, coming = 0.0, 0.0, 1, [], 0
    while coming < len(log) or present:
        if len(present) <= down and k > 1:
            k -= 1
        elif len(present) >= up and k < 4:
            k, cost = k + 1, cost + 0.5 * (now <= times[-1])
        first = min(present[:k], key=left.__getitem__, default=None)
        gap = times[coming] - now if coming < len(log) else np.inf
        arrives = first is None or gap < left[first]
        step = gap if arrives else left[first]
        cost += k * step * (coming < len(log))
        for request in present[:k]:
            left[request] -= step
        for request in present[k:]:
            waits[request] += step
        if arrives:
            now = times[coming]
            present.append(coming)
            coming += 1
        else:
            now += step
            present.remove(first)
    return cost / times[-1], waits


class TimedBatches(Model):
    """A batch starts when N wait, or when the server has been idle for `timeout` with some waiting."""

    lam, mu, timeout = Parameter(), Parameter(), Parameter()
    n, busy = State(0, None), Mode("no", "yes")
    thresholds = {"N": Threshold("start", on="n", at={"busy": "no"}, limits=(1, None))}

    def actions(self, s):
        yield Action("wait")
        yield Action("start", allowed=(s.busy == "no") & (s.n > 0), cost=1, to={"n": 0, "busy": "yes"})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        timer = Duration(self.timeout, 0, restart=True)
        yield Event("timeout", timer, when=(s.busy == "no") & (s.n > 0), cost=1, to={"n": 0, "busy": "yes"})
        yield Event("service", Duration(1 / self.mu, 0), when=s.busy == "yes", to={"busy": "no"})


def batched(times, least, length, size=np.inf, timeout=np.inf):
    """The waits. Those of a last batch that never starts count until the last arrival."""
    times, waits, free = np.asarray(times), [], 0.0
    while (first := len(waits)) < times.size:
        enough = times[first + least - 1] if first + least <= times.size else np.inf
        start = min(max(free, enough), max(free, times[first]) + timeout)
        count = int(min(np.searchsorted(times, start, "right") - first, size))
        waits += [*(start if start < np.inf else times[-1]) - times[first : first + count]]
        free = start + length(count)
    return waits
