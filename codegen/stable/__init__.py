"""The stabilising phase: general rewrites from the form that people read to the form that is computed."""
