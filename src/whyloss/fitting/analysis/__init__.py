"""What a fit needs to know of a derivation. It hands the solvers numbers and generated code, and never a formula."""
