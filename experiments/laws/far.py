"""Instances about three times past each end of six default designs. For judging only, never training."""

import pandas as pd

import mdp_sr

# A parameter that is not named keeps its default.
DESIGNS = {
    "write-behind": {
        "require": ["lam*(beta1 + b + a/25) < 0.9"],
        "vary": {
            "load": {"low": 0.02, "high": 0.9},
            "a_ratio": {"low": 1 / 3, "high": 15, "log": True},
            "b_ratio": {"low": 1 / 30, "high": 1.5, "log": True},
            "lam": 1,
        },
        "derive": {"beta1": "load/(lam*(1 + b_ratio))", "a": "a_ratio*beta1", "b": "b_ratio*beta1"},
    },
    "admission": {
        "vary": {"rho": {"low": 0.017, "high": 0.983}, "mu": {"low": 1 / 3, "high": 3000, "log": True}},
        "derive": {"lam": "rho*mu"},
    },
    "replacement": {
        "vary": {
            "p": {"low": 0.033, "high": 1},
            "K": {"low": 1.7, "high": 1500, "log": True},
            "impatience": {"low": 0.0017, "high": 0.5, "log": True},
            "c": 1,
        },
        "derive": {"beta": "1 - impatience"},
    },
    "routing": {
        "vary": {
            "load": {"low": 0.1, "high": 0.85},
            "mu1": {"low": 1, "high": 15, "log": True},
            "h2": {"low": 1, "high": 9, "log": True},
            "mu2": 1,
            "h1": 1,
        },
        "derive": {"lam": "load*(mu1 + mu2)"},
    },
    "tandem": {
        "vary": {
            "load": {"low": 0.17, "high": 4},
            "mu1": {"low": 0.17, "high": 6, "log": True},
            "h2": {"low": 0.17, "high": 6, "log": True},
            "r": {"low": 3.3, "high": 100, "log": True},
            "mu2": 1,
            "h1": 1,
        },
        "derive": {"lam": "load*min(mu1, mu2)"},
    },
    "inventory": {
        "vary": {
            "d": {"low": 0.67, "high": 50, "log": True},
            "b": {"low": 0.67, "high": 150, "log": True},
            "K": {"low": 1.7, "high": 300, "log": True},
            "h": 1,
        },
    },
}


def far_instances(name: str, count: int = 200, seed: int = 0) -> pd.DataFrame:
    """A Sobol sample of far instances of a built-in model, as `mdp_sr.evaluate` takes it."""
    design = DESIGNS[name] | {"points": count, "seed": seed}
    return mdp_sr.load_design(mdp_sr.load_model(name), design).instances()
