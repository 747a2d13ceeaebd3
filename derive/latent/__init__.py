"""Expectation-maximisation: the bound that it climbs, and its two steps."""
