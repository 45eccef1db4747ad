"""Checks the arrays and functions that users bring, and turns them into state-action pairs."""
