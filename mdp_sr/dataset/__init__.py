"""Designs, datasets and their splits."""

from mdp_sr.dataset.builder import build_dataset, build_within
from mdp_sr.dataset.dataset import Dataset
from mdp_sr.dataset.dataset_reader import read_dataset
from mdp_sr.dataset.design import Design
from mdp_sr.dataset.design_reader import load_design
from mdp_sr.dataset.optima import CostTable
from mdp_sr.dataset.proposals import Proposal, propose_forms
from mdp_sr.dataset.splits import split_instances
from mdp_sr.dataset.threshold_table import ThresholdTable, read_threshold_table

__all__ = [
    "CostTable",
    "Dataset",
    "Design",
    "Proposal",
    "ThresholdTable",
    "build_dataset",
    "build_within",
    "load_design",
    "propose_forms",
    "read_dataset",
    "read_threshold_table",
    "split_instances",
]
