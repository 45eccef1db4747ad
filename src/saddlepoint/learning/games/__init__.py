"""Equilibria learned from play."""
