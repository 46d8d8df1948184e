"""Maximization of an acquisition function over a search space."""
