"""Records, space descriptions, protocols and errors. Nothing here imports JAX."""
