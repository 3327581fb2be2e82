"""What the training curves say about their own shape, so that a formula holds beyond the solved states."""

import pandas as pd

_RARE = 1e-3
"""A share of the time that is too small to matter."""


def directions(rows: pd.DataFrame, over: tuple[str, ...]) -> dict[str, str]:
    """The state variables in which the curves of a cost table only rise, or only fall."""
    found = {}
    for name in over:
        curves = rows.sort_values(name).groupby(["instance", *(other for other in over if other != name)])
        steps = curves["threshold"].diff().reindex(rows.index)
        up, down = (rows["probability"][sign * steps > 0].sum() for sign in (1, -1))
        if min(up, down) < _RARE * max(up, down):
            found[name] = "increasing" if up > down else "decreasing"
    return found
