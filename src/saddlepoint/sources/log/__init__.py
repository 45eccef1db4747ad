"""A log of past decisions: choose on some rows, and replay the others."""
