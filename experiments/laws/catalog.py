"""Models whose optimal thresholds obey an exact law. Only judges may read the laws: no model holds one.

Rounded to nearest, a law gives the optimal threshold wherever the model has a choice at that level.
"""

from typing import NamedTuple

from held_out import BurnIn, Collector, Crawler, Investment, SlowServer
from renewal import MenuCost, WarmUp
from stopping import Burglar, Harvest, HouseSelling, JobSearch, Parking
from tiers import CacheTiers, SpeedScaling

from mdp_sr import Model, load_model


class Entry(NamedTuple):
    model: type[Model]
    law: dict[str, str]
    """Formula text by threshold."""


LAWS = {
    "n-policy": Entry(load_model("n-policy"), {"N": "sqrt(2*K*lam*(1 - rho)/h + 0.25)"}),
    "base-stock": Entry(load_model("base-stock"), {"S": "-0.5 - log(1 + b/h)/log(rho)"}),
    "warm-up": Entry(WarmUp, {"N": "sqrt((lam/gamma + 0.5)**2 + 2*K*lam*(1 - rho)/h) - lam/gamma"}),
    "menu-cost": Entry(MenuCost, {"T": "sqrt(sqrt(6*K*lam/h) + 0.25)"}),
    "burglar": Entry(Burglar, {"T": "(M + 1)/(2/(beta*q) - 2) + 0.5"}),
    "house-selling": Entry(HouseSelling, {"T": "M + 1 - sqrt(2*M*c/v + 0.25)"}),
    "job-search": Entry(JobSearch, {"T": "0.5 - lambertw(lam*q*log(q)/(r*(q - 1)))/log(q)"}),
    "parking": Entry(Parking, {"T": "0.5 - log(1 + p*(C/w - 1))/log(1 - p)"}),
    "harvest": Entry(Harvest, {"T": "(lam - c/(v*y))/(mu + r) + 0.5"}),
    "speed-scaling": Entry(
        SpeedScaling, {"T2": "k*mu1*mu2*(mu1 + mu2)/h + 0.5", "T3": "k*mu2*mu3*(mu2 + mu3)/h + 0.5"}
    ),
    "cache-tiers": Entry(
        CacheTiers, {"D": "k*(min(m1/(c1 - c2), m2/c1) - 1) - 0.5", "E": "k*((m2 - m1)/c2 - 1) + 0.5"}
    ),
}

# Run these only to check a finished search. Tuning on them, or reading on, spoils the check.
HELD_OUT = {
    # Reaching T from below is discounted by z**-T, where lam*(z + 1/z - 2) = r.
    "investment": Entry(Investment, {"T": "K/v + sqrt(lam/r + 0.25)"}),
    # One step of look-ahead is optimal: ship when a test costs more than the damage that it averts.
    "burn-in": Entry(BurnIn, {"T": "0.5 - log(w*(q*D/c - 1))/log(1 - q)"}),
    # The last job leaves when its wait at the fast server costs more than the fee and a slow service.
    "slow-server": Entry(SlowServer, {"T": "mu1*(1/mu2 + K/h) + 0.5"}),
    # One step of look-ahead is optimal: v*x >= beta*v*(x + 1 - x/M) - c.
    "collector": Entry(Collector, {"T": "(beta - c/v)/(1 - beta + beta/M) + 0.5"}),
    # The net rate of reward only falls, so stop when it is no longer positive.
    "crawler": Entry(Crawler, {"T": "1 + sqrt(2*(lam*v*y - c)/h + 0.25)"}),
}
