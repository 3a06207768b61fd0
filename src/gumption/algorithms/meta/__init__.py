"""Methods that learn to adapt to a new task."""
