"""The modules and documents of the named models. Never edited by hand."""
