"""Documents: a derivation as LaTeX, PDF, Markdown and terminal text."""
