"""Checks that share no code with the solvers, and so repeat a little logic on purpose."""
