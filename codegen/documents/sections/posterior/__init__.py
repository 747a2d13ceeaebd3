"""The section that gives the whole posterior."""
