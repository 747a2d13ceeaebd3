"""How precise the estimates are, by the Hessian at the optimum and by profiles."""
