"""Learning from a simulator: exploring, estimating a model, and checking on fresh episodes."""
