"""The simulated cost: of a table of decisions, and of an index on a system too large to list."""
