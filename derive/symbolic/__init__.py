"""Formulas with no model in mind: reading, domains, derivatives, tidying and precise evaluation."""
