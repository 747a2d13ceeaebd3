"""A fit's posterior and its evidence."""
