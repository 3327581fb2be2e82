"""Proposing forms of rule for a model that declares none."""
