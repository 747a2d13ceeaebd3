"""From what was typed to syntax trees: statements, the spellings of textbooks, and what names convey."""
