"""The whole posterior: a named distribution where its kernel has one, and otherwise a normal approximation."""
