"""Fits of models whose latent variables are summed or integrated out."""
