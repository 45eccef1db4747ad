"""Runs policies in a simulator, and turns their episodes into intervals and verdicts."""
