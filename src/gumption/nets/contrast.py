"""Scales an image by what has been seen of it, be it a camera's, a board or a map of floats."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from gumption.core.spaces import Field
from gumption.ops.statistics import CLIP, Moments


class Contrast(eqx.Module):
    """Takes off each pixel's mean, so that a still background is zero, and scales each channel."""

    moments: Moments
    """Of each pixel. Stacked frames share them."""
    furthest: Array
    """The largest deviation in each channel, which must survive clipping."""
    axes: tuple[int, int] = eqx.field(static=True)
    """Height and width, counted from the end."""
    rank: int = eqx.field(static=True)
    pooled: bool = eqx.field(static=True)
    """A small grid whose cells share no bounds may hold many units, so each is scaled alone."""

    @classmethod
    def of(cls, field: Field) -> "Contrast":
        assert field.image is not None
        rank, frame = len(field.shape), field.shape[field.stacked :]
        axes = field.image[0] - rank, field.image[1] - rank
        furthest = jnp.zeros(frame).max(axes, keepdims=True)
        return cls(Moments.empty(*frame), furthest, axes, rank, field.is_picture or field.one_range)

    def observe(self, images: Array) -> "Contrast":
        frame = self.moments.mean.shape
        newest = images.reshape(-1, *images.shape[-self.rank :])
        newest = (newest[:, -1] if self.rank > len(frame) else newest).astype(jnp.float32)
        moments = self.moments.add(newest)
        deviation = jnp.abs(newest - moments.mean).max(0).max(self.axes, keepdims=True)
        furthest = jnp.maximum(self.furthest, deviation)
        return Contrast(moments, furthest, self.axes, self.rank, self.pooled)

    def __call__(self, images: Float[Array, "batch ..."]) -> Array:
        scale = self.moments.std
        if self.pooled:
            spread = jnp.sqrt(self.moments.variance.mean(self.axes, keepdims=True))
            scale = jnp.maximum(spread, self.furthest / CLIP)
            scale = jnp.where(scale > 0, scale, 1.0)
        return jnp.clip((images - self.moments.mean) * (1 / scale), -CLIP, CLIP)

    def channels_last(self, images: Array) -> Float[Array, "batch height width channel"]:
        images = jnp.moveaxis(images, self.axes, (1, 2))
        return images.reshape(*images.shape[:3], -1)
