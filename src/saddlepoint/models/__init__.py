"""Problems, goals, policies, results and their validation."""
