"""Benchmarks of the server's transports."""
