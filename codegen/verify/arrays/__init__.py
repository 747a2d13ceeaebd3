"""Verification of models with vectors, matrices or labels, written out in single numbers at small sizes."""
