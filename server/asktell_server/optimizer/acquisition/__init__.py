"""Acquisition functions. Their values are logarithms, so that independent factors add."""
