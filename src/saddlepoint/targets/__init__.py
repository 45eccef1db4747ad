"""The target game over whole policies, and the verdict that follows from it."""
