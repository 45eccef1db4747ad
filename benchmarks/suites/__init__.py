"""One module a suite: a docstring with its title and method, and `run()`, which yields figures."""
