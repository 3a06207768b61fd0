"""Which of two policies is the better, on the same episodes."""

from collections.abc import Sequence

import numpy as np

from gumption.run.evaluation import standard_error

CAUTION = 2.0
"""Standard errors by which a cost must clear its limit, since the luckiest of many is kept."""


def cost_bound(costs: Sequence[float]) -> float:
    return float(np.mean(costs)) + (CAUTION * standard_error(costs) if len(costs) > 1 else 0.0)


def is_safer(costs: Sequence[float], rival: Sequence[float], limit: float) -> bool | None:
    """None if both keep to the limit, so that returns decide."""
    ours, theirs = (max(limit, cost_bound(each)) for each in (costs, rival))
    return None if ours == theirs else ours < theirs


def earns_as_much(returns: Sequence[float], rival: Sequence[float], tasks: Sequence[str]) -> bool:
    """Each task's returns count in proportion to their own size."""
    shared = min(len(returns), len(rival))
    if not tasks:
        return sum(returns[:shared]) >= sum(rival[:shared])
    both, names = np.array([returns[:shared], rival[:shared]]), np.array(tasks[:shared])
    parts = (both[:, names == name] for name in sorted(set(names)))
    return sum((x[0] - x[1]).mean() / (np.abs(x).mean() or 1) for x in parts) >= 0
