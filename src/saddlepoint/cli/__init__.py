"""Parse arguments, call a verb, print."""
