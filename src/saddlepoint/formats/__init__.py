"""Files and frames to problems, and back."""
