"""Building a run's model from its method, loss and backbone, and saving it."""
