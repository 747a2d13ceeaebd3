"""What follows an estimate: sufficient statistics, bias, variance, and the bounds and priors of the information."""
