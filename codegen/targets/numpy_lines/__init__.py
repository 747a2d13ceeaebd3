"""The statements that the templates of modules on numpy arrays lay out."""
