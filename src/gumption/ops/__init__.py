"""Pure equations: returns, distributions, running statistics and descent."""
