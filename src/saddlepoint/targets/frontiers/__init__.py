"""The target game played for all weights at once, which traces the trade-off between objectives."""
