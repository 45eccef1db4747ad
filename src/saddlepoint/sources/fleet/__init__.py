"""Fleets of known units, and targets at each step."""
