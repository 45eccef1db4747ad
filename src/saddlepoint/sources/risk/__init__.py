"""Chances and CVaRs, as ordinary objectives on the product of a model and a small memory."""
