"""The fitted distribution of each row: its density, tails, quantiles, moments and draws, for any law."""
