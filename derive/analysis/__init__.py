"""What follows from a derivation: derivatives, estimates, convexity, information and names."""
