"""Maps: the ways from an unknown, of any shape, to the single numbers that a density is written in."""
