"""The routines that generated modules are built from. A module gets a copy of those that it uses.

`links`, `gammas` and `tails` hold the stable primitives. Every target shares them, respelled by `codegen/dialects`,
so they are elementwise, never write into an array, and choose only through `np.where` and `_branch`.
"""
