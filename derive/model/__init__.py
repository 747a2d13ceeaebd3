"""From statements to a model: the role of each symbol, and the factors of the posterior."""
