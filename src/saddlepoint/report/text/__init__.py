"""Results in plain words and tables, for the terminal, notebooks and pages."""
