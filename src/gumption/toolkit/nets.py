"""Networks, and the normalisation of their inputs."""

from gumption.nets.critic import Critic
from gumption.nets.extractor import (
    EXTRACTOR_SETTINGS,
    FeatureExtractor,
    Memory,
    ObsSequence,
    encoder_setting,
)
from gumption.nets.heads import Actor, bound_penalty, saturation_penalty, within_bounds
from gumption.nets.mixture import Mixture, MixtureActor
from gumption.nets.mlp import MLP, Net, ResidualMLP, layer_norm, normed_relu
from gumption.nets.normalized import BatchNormMLP, NormalizedMLP
from gumption.nets.obs_normalizer import ObsNormalizer

__all__ = [
    "EXTRACTOR_SETTINGS",
    "MLP",
    "Actor",
    "BatchNormMLP",
    "Critic",
    "FeatureExtractor",
    "Memory",
    "Mixture",
    "MixtureActor",
    "Net",
    "NormalizedMLP",
    "ObsNormalizer",
    "ObsSequence",
    "ResidualMLP",
    "bound_penalty",
    "encoder_setting",
    "layer_norm",
    "normed_relu",
    "saturation_penalty",
    "within_bounds",
]  # fmt: skip
