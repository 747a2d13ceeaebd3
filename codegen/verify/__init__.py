"""Compare generated modules with mpmath evaluation of the densities as they were defined."""
