"""The search for the best optimum: starting values, contests between them, and the choice of λ."""
