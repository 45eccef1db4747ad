"""What a user poses: models, games, criteria and goals."""
