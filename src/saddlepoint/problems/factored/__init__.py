"""Models that store each repeated row of outcomes once."""
