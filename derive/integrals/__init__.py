"""Integrals, sums and limits, each found in a bounded number of steps."""
