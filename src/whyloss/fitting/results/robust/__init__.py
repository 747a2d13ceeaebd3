"""Standard errors and intervals that survive a wrong model: the sandwich, clusters and the bootstrap."""
