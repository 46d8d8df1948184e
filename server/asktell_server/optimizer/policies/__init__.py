"""Algorithms that choose the next points."""
