"""Methods that improve a policy from its own fresh rollouts."""
