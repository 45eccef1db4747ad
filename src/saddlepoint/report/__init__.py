"""Plots, progress bars and the HTML page."""
