"""Benchmarks of the model's features. Run one as `python -m benchmarks.theory.NAME`."""
