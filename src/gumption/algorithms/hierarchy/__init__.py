"""Methods in which one policy sets goals for another."""
