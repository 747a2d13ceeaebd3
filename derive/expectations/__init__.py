"""Integrals against a density: the family of a kernel, expectations, and the quadrature that checks them."""
