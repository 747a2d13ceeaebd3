"""Notation, distributions, rules and checked steps. Pure SymPy."""
