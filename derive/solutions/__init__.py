"""Estimates in closed form: general rules that minimise a sum of terms, one unknown at a time."""
