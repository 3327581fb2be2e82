"""E_r of the formulas of Hristov, Bosman, Bhulai and van der Mei (2020), beside their published figures."""

import argparse

import pandas as pd

import mdp_sr

# name: formula, published median, published 95th percentile
WRITE_BEHIND = {
    "I": ("(3*a*lam - 0.37)/(lam*beta1) - lam/(lam - 1/beta1) + 0.27*x + 0.96", 1.31, 5.05),
    "II": ("lam*(beta1 + a) + (a - b*x)/beta1 + x", 0.32, 1.65),
    "III": ("lam*(beta1 + a + b) + (a - 2*b)/beta1 + 0.75*x + 0.4", 0.30, 1.10),
    "IV": ("2*lam*(beta1 + a + b) + 0.75*(a - 2*b)/beta1 + 0.5*x", 0.26, 1.28),
    "V": ("1.5*lam*(beta1 + a + b) + a*(2*lam + 1/beta1) + 0.33*x", 0.27, 0.93),
    "VI": ("sqrt(0.4*(a*lam + x))*(1.6*sqrt(a/beta1) + 0.6*lam)", 0.03, 0.34),
    "VII": ("a*lam + sqrt(x)*(a*lam + 1.5) + sqrt(sqrt(x)*(a*lam + 1.5))", 0.01, 0.18),
}
ADMISSION = {
    "tau_opt": "mu - lam - 1 - (1 + lambertw(-rho**(mu - lam)/exp(1)))/log(rho)",
    "tau_1": "mu - lam - 0.657 + lam/(mu - lam)",
    "tau_2": "mu - lam - 1 - 1/log(rho)",
    "tau_3": "mu - lam - 0.597 + lam/(mu - lam)",
}


def evaluated(model, formula, jobs, rounding="nearest"):
    return mdp_sr.evaluate(mdp_sr.ThresholdPolicy.from_formula(model, formula, rounding=rounding), jobs=jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int)
    jobs = parser.parse_args().jobs
    rows = {}
    for name, (formula, *published) in WRITE_BEHIND.items():
        rows[name] = {"published": "{:.2f} / {:.2f}".format(*published)}
        for rounding in ("up", "nearest"):
            result = evaluated("write-behind", formula, jobs, rounding)
            rows[name][f"rounding {rounding}"] = "{median:.3f} / {p95:.3f}".format(**result.er)
    for name, er in result.baselines.items():
        rows[name] = {"rounding nearest": "{median:.3f} / {p95:.2f}".format(**er)}
    print(f"Write-behind, {result.instances:,} instances: median / 95th percentile of E_r, in per cent")
    print(pd.DataFrame(rows).T.fillna("").to_string())
    print(
        "Rows I-III come within about a fifth of the published figures. Rows IV-VII do not: the paper leaves"
    )
    print("the transitions open, and no reading of them that was tried reproduces VI or VII.")

    rows = {}
    for name, formula in ADMISSION.items():
        result = evaluated("admission", formula, jobs)
        rows[name] = {"found, %": result.thresholds_found} | result.er
    print(f"\nAdmission, {result.instances:,} instances: E_r in per cent")
    print(pd.DataFrame(rows | result.baselines).T.to_string(float_format="{:.4g}".format, na_rep=""))


if __name__ == "__main__":
    main()
