"""Methods that learn a model of the environment, and so need few real steps."""
