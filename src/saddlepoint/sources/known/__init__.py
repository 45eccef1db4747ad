"""A known model, whose values are exact."""
