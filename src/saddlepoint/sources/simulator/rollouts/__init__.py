"""Runs seeded batches of episodes, here or on workers."""
