"""Answers to queries about a study: predictions, optima, sensitivity, validation and stopping."""
