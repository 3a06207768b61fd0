"""Methods that learn a game by playing themselves."""
