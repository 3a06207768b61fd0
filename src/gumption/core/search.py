"""How an algorithm says which of its settings are worth tuning, and over what."""

from typing import Any, NamedTuple, TypeAlias


class Around(NamedTuple):
    """From the default over `factor` to the default times it, on a log scale.

    A whole number is only ever doubled or halved.
    """

    factor: float


Search: TypeAlias = dict[str, Around | tuple[Any, ...]]
"""For each setting, a span or the values to choose from."""

DISCOUNTS = (0.9, 0.97, 0.99, 0.997)
