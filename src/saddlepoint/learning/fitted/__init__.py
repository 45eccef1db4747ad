"""Learning where states are measurements: fitted Q-iteration as the oracle of the target game."""
