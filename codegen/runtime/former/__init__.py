"""TEMPORARY: the routines of the targets that do not yet print a plan."""
