"""A fault injection campaign: `python -m benchmarks.faults --help`."""
