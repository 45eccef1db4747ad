"""One objective on a known model: best response, evaluation and occupancy."""
