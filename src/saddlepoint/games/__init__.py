"""Equilibria of matrix games and Markov games."""
