"""Policies of a form that people can follow: without dice, a tree, or a rule with parameters."""
