"""The public verbs, which choose a source and ask it."""
