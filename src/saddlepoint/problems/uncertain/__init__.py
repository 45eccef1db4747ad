"""Sets of models: bounds on probabilities, scenarios, counts, and games as one player sees them."""
