"""Definitions of distributions, the catalogue, and the laws that statements build from them."""
