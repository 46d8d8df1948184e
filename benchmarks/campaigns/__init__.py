"""Benchmarks of constraints, multiple objectives, conditional spaces, failures, early stopping and priors."""
