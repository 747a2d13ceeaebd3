"""What a user gets from a fit: estimates, their uncertainty, predictions, or the reason for having none."""
