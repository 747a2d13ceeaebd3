"""One row's arithmetic in straight-line form, for any target."""
