"""The lines of a numpy module that compute its closed form."""
