"""Methods that keep a number for every state, or for every action in every state."""
