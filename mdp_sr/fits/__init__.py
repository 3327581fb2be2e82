"""From data to a policy: derive or search, choose a row, and test it."""
