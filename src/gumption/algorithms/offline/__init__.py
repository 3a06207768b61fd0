"""Methods that learn from demonstrations and logs."""
