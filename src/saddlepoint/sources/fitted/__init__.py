"""Continuous states: fitted Q-iteration, or a user's own learner, as the oracle."""
