"""Wall-clock benchmarks. Run them on an idle machine, in the environment of `make bench`."""
