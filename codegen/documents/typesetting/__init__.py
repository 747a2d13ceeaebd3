"""Formulas and paragraphs as people write them, before they have a format."""
