"""Temporal-difference learners: Q-learning, minimax-Q and Nash-Q."""
