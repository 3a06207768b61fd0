"""Turns raw observations of any space into one well-scaled vector."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gumption.core.records import Obs
from gumption.core.spaces import Field, Space
from gumption.ops.statistics import Moments

# A value this many deviations out says "extreme" as well as any larger one could.
CLIP = 10.0


class Encoder(eqx.Module):
    """Standardises Box fields by their running moments, and one-hot encodes discrete ones."""

    space: Space = eqx.field(static=True)
    moments: Moments

    @classmethod
    def of(cls, space: Space) -> "Encoder":
        return cls(space, Moments.empty(sum(f.size for f in space.fields if not f.discrete)))

    @property
    def width(self) -> int:
        return sum(sum(f.options) if f.discrete else f.size for f in self.space.fields)

    def observe(self, obs: Obs) -> "Encoder":
        """The encoder that has also seen these observations."""
        numbers, _ = self._split(obs)
        return Encoder(self.space, self.moments.add(_rows(numbers)))

    def __call__(self, obs: Obs) -> Float[Array, "*batch width"]:
        numbers, one_hots = self._split(obs)
        scaled = jnp.clip(self.moments.standardise(numbers), -CLIP, CLIP)
        return jnp.concatenate([scaled, *one_hots], axis=-1)

    def _split(self, obs: Obs) -> tuple[Array, list[Array]]:
        first = obs.features[0]
        batch = first.shape[: first.ndim - len(self.space.fields[0].shape)]
        numbers, one_hots = [jnp.zeros((*batch, 0))], []
        for field, values in zip(self.space.fields, obs.features, strict=True):
            flat = values.reshape(*batch, field.size)
            if field.discrete:
                one_hots.append(_one_hot(field, flat))
            else:
                numbers.append(flat.astype(jnp.float32))
        return jnp.concatenate(numbers, axis=-1), one_hots


def _rows(numbers: Array) -> Array:
    return numbers.reshape(int(np.prod(numbers.shape[:-1])), numbers.shape[-1])


def _one_hot(field: Field, flat: Array) -> Array:
    element = np.repeat(np.arange(field.size), field.options)
    option = np.concatenate([np.arange(count) for count in field.options])
    value = (field.low.ravel()[element] + option).astype(np.int32)
    return (flat[..., element] == value).astype(jnp.float32)
