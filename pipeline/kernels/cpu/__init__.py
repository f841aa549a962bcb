"""Compiled loops over NumPy views. Results never depend on the number of threads."""
