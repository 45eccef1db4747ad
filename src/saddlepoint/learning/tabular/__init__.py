"""The default learner for a simulator with countable states: explore, estimate, solve, check."""
