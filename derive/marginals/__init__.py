"""Latent variables that are integrated out: in closed form, or under a lower bound."""
