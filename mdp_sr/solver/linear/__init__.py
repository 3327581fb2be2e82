"""Linear systems of a Markov chain."""
