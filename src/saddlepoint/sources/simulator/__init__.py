"""A simulator with countable states: explore, estimate, and check on fresh episodes."""
