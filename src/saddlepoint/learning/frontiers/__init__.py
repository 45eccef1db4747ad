"""Frontiers from samples: policies are chosen on an estimated model, and measured on other samples."""
