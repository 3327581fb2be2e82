"""The price of a wrong threshold, for a table of instances."""

import pandas as pd

from mdp_sr.dataset import CostTable, build_dataset
from mdp_sr.models import Model

__all__ = ["CostTable", "cost_tables"]


def cost_tables(
    model: str | type[Model], instances: pd.DataFrame, *, jobs: int | None = None
) -> dict[str, CostTable]:
    """`Dataset.cost_table` for each threshold, with the instances named as in `instances`."""
    dataset = build_dataset(model, instances, jobs=jobs)
    tables = {key: dataset.cost_table(key) for key in dataset.table["name"].unique()}
    for table in tables.values():
        table.rows["instance"] = instances.index[table.rows["instance"]]
    return tables
