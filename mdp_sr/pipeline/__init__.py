"""From a model or a dataset to a policy."""

from mdp_sr.pipeline.steps import discover, fit

__all__ = ["discover", "fit"]
