"""How a model's methods are run on symbols, and how the result is checked."""
