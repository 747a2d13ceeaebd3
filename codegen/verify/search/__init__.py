"""The choice of points at which a formula is tried, and of bounds that leave out its misses."""
