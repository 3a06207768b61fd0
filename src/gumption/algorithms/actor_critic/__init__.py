"""Off-policy methods that train an actor to climb a learned critic."""
