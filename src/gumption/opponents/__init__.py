"""Ways for others to play against a run: in a terminal, and over GTP."""
