"""Errors, optional libraries, the time limit and the private mpmath context."""
