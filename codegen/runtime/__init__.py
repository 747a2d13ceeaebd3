"""The routines that generated modules are built from. A module gets a copy of those that it uses.

`links`, `gammas`, `deviances`, `tails` and `bessel` hold the stable primitives. Every target shares them, respelled by
`codegen/dialects`, so they are elementwise, never write into an array, and choose only by `np.where` and `_branch`.
"""
