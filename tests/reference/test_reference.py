"""Drawn models against `semantics`. MDP_SR_REFERENCE=2000 draws that many, and 500:600 those seeds."""

import functools
import itertools
import math
import os
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mdp_sr

from . import semantics
from .drawing import Case, drawn

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
SEEDS = range(*map(int, os.environ.get("MDP_SR_REFERENCE", "30").split(":")))
CLOSE = {"rel": 1e-7, "abs": 1e-9, "nan_ok": True}
HALF_WIDTHS = 3
"""Of a 95% interval: about six standard errors."""


class Subject(NamedTuple):
    case: Case
    policy: mdp_sr.ThresholdPolicy
    system: semantics.System
    chain: semantics.Chain


def seeds(wanted=lambda case: True):
    return pytest.mark.parametrize("seed", [seed for seed in SEEDS if wanted(drawn(seed))])


@functools.lru_cache(maxsize=64)
def prepared(seed):
    case, names = drawn(seed), {word: getattr(mdp_sr, word) for word in semantics.WORDS}
    exec(compile(case.source, f"<model {seed}>", "exec"), names := names | {"np": np, "__name__": __name__})
    system = semantics.System(case.source, case.values)
    policy = mdp_sr.ThresholdPolicy.from_formula(names["Drawn"], case.rule)
    return Subject(case, policy, system, semantics.Chain(system, case.rule))


@pytest.fixture
def subject(seed):
    print(drawn(seed).source, drawn(seed).values, drawn(seed).rule)
    return prepared(seed)


def keeps_limits(chain):
    return all(eval(limit, {}, chain.measures) for limit in chain.system.model.subject_to)


def feasible_costs(subject):
    """Of the drawn rule and all whose levels are numbers, if they keep the limits."""
    levels = subject.case.levels or dict.fromkeys(subject.case.rule, range(4))
    rules = (dict(zip(levels, map(str, each), strict=True)) for each in itertools.product(*levels.values()))
    chains = [subject.chain]
    for rule in rules:
        if not any(chain.serves(rule) for chain in chains):
            chains.append(semantics.Chain(subject.system, rule))
    return [chain.cost for chain in chains if keeps_limits(chain)]


@seeds()
def test_evaluate(subject):
    case, policy, _, chain = subject
    try:
        row = mdp_sr.evaluate(policy, pd.DataFrame([case.values]), jobs=1).full_table().iloc[0]
    except mdp_sr.InputError:
        assert not feasible_costs(subject)
        return
    assert row["cost"] == approx(chain.cost, **CLOSE)
    assert {name: row[f"{name} policy"] for name in chain.measures} == approx(chain.measures, **CLOSE)


@seeds()
def test_solve(subject):
    case, policy, system, _ = subject
    costs = feasible_costs(subject)
    try:
        solution = mdp_sr.solve(policy.load_model()(**case.values))
    except mdp_sr.InputError as error:
        assert "limit" in str(error) and not costs
        return
    assert solution.converged
    least = min(costs, default=math.inf)
    if not solution.restricted:
        assert solution.cost <= least + 1e-9
    else:
        assert solution.all_seeing_cost <= least + 1e-9
    if case.levels and (solution.restricted or not solution.exceptions):
        found = semantics.Chain(system, {key: str(level.item()) for key, level in solution.levels.items()})
        assert [solution.cost, found.cost] == approx([least, least], **CLOSE)
        assert not solution.restricted or solution.measures == approx(found.measures, **CLOSE)


@seeds()
@pytest.mark.parametrize("way", ["decide", "export"])
def test_decisions(subject, way):
    case, policy, system, chain = subject
    ruled, exported = {form.action for form in system.model.thresholds.values()}, {}
    if way == "export":
        exec(text := mdp_sr.export(policy, "python"), exported)
        if {"queues", "discrete time"} <= case.features and "singles out a queue" in text:
            pytest.skip("an export serves any number of queues, and this model has two")
    for event, offered, state, action in chain.decisions:
        if not ruled & {each.name for each in offered}:
            continue
        seen = {k: v for k, v in vars(system.seen(state)).items() if not system.variables[k].hidden}
        if way == "export":
            answer = exported.get(f"decide_at_{event}", exported.get("decide"))(**case.values, **seen)
        else:
            answer = policy.decide(*[event] if event else [], **case.values, **seen)
        assert ((answer, None) if isinstance(answer, str) else tuple(answer)) == (
            action.name,
            action.argument,
        )


@seeds(lambda case: case.features & {"average", "discounted"} and "limit" not in case.features)
def test_simulate(subject):
    case, policy, _, chain = subject
    design = pd.DataFrame([case.values])
    if "queues" in case.features:
        row = mdp_sr.simulate(policy, design, events=100_000, jobs=1).table.iloc[0]
    else:
        row = mdp_sr.evaluate(policy, design, simulate=True, jobs=1).simulation.iloc[0]
    assert row["cost"] == approx(chain.cost, abs=HALF_WIDTHS * (row["cost_high"] - row["cost"]), rel=1e-3)


@seeds(lambda case: case.arrival_scv and "average" in case.features and "discrete time" not in case.features)
def test_replay(subject, seed):
    case, policy, _, chain = subject
    gaps = semantics.draw(case.arrival_scv, np.random.default_rng(seed), 3000) / case.values["lam"]
    result = mdp_sr.replay(policy, pd.DataFrame({"t": gaps.cumsum()}), case.values, times={"arrival": "t"})
    predicted = {"cost": result.predicted["cost"]} | result.predicted["measures"]
    assert predicted == approx({"cost": chain.cost} | chain.measures, **CLOSE)
    for name, value in ({"cost": result.cost} | result.measures).items():
        low, high = result.intervals[name]
        if not math.isnan(predicted[name]):
            assert value == approx(predicted[name], abs=HALF_WIDTHS * (high - low) / 2 + 0.01), name
