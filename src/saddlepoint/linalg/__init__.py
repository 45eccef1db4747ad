"""The Markov chain of one policy: its graph, and its linear systems by iteration or elimination."""
