"""The search for formulas, and its scikit-learn estimator."""

from mdp_sr.regression.estimator import ThresholdRegressor
from mdp_sr.regression.published import PRESETS

__all__ = ["PRESETS", "ThresholdRegressor"]
