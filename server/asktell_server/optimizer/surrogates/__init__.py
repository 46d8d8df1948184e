"""From a definition and a history to fitted Gaussian processes."""
