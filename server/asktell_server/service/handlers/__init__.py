"""One module for each group of RPCs."""
