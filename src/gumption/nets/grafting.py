"""Puts trained weights into a larger network, which then computes the same function.

This is Net2Net's idea (Chen et al., 2016, arXiv:1511.05641), with zeros in place of copied units.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from gumption.core.records import Tree


def grafted(larger: Tree, trained: Tree) -> Tree:
    """`larger`, with each array of `trained` in the first rows and columns of its counterpart.

    Trained units take no input from new ones. An array that `trained` lacks stays as it is.
    """
    known = dict(jax.tree.leaves_with_path(trained))

    def graft(path: jax.tree_util.KeyPath, new: Array) -> Array:
        if (old := known.get(path)) is None or old.shape == new.shape:
            return new if old is None else old
        inputs = [
            (0, wide - narrow) for wide, narrow in zip(new.shape[:-1], old.shape, strict=False)
        ]
        return new.at[..., : old.shape[-1]].set(jnp.pad(old, [*inputs, (0, 0)]))

    return jax.tree.map_with_path(graft, larger)
