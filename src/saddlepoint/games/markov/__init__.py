"""Stationary equilibria of Markov games."""
