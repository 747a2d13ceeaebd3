"""Fits in which each row has a latent variable of its own: a class, or some normal factors."""
