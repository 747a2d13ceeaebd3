"""Stable forms, kernels, printers and verification."""
