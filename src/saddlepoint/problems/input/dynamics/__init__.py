"""Builds a model from a step that is written on arrays."""
