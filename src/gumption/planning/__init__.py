"""Thinking ahead with a model of the task."""
