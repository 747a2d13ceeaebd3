"""Jinja2 templates: layout only, no mathematics."""
