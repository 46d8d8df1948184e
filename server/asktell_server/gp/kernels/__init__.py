"""Correlation functions, with the derivatives that gradient observations and fitting need."""
