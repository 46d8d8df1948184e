"""Backtesting: a study's settings replayed against a table of known results, beside random search."""
