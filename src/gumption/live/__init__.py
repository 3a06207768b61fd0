"""A bandit that makes real decisions, as they are asked for. It needs no JAX."""
