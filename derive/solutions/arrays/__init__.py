"""Closed forms for unknowns that are arrays: by level, by element, on a simplex, or a covariance."""
