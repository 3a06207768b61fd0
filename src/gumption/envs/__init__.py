"""Environments as batches of lanes: adapters, worker processes and compiled tasks."""
