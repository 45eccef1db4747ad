"""Logs with propensities: bounds by importance weights, which hold whatever the state leaves out."""
