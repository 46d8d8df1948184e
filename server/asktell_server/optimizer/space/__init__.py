"""The geometry of search spaces: encoding, sampling and projection."""
