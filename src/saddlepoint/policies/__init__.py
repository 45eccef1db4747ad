"""What to do in each state: tables, mixtures, and policies for continuous states."""
