"""The routines of a numba module: loops, functions of single numbers, and threads."""
