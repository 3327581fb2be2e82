"""The one reader and writer of tables, for designs, datasets and logs."""

from mdp_sr.tables.frames import read_table
from mdp_sr.tables.writing import check_table_path, write_table

__all__ = ["check_table_path", "read_table", "write_table"]
