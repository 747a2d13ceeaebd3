"""The routines of the torch and JAX modules.

`shared` and `vectors` are written for numpy and respelled. Each library has a file for its arrays, one for its
autodiff, and a brief stand-in for the latter, which serves a module that has only `nll` of a smooth formula.
"""
