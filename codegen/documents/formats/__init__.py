"""A document as LaTeX, PDF, Markdown or terminal text."""
