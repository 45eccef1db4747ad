"""Reads a log of past decisions."""
