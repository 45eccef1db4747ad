"""The game over policies: certificates, conflicts and frontiers."""
