"""The routines of modules whose unknowns or responses are vectors, matrices or indexed by labels."""
