"""The one training loop, what it is fed, and its checkpoints."""
