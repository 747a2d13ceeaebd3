"""The features of a loss that a Structure gathers: its corners, dispersions and units, and its priors."""
