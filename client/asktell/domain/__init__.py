"""The value types of studies and trials, and their validation.

This package does no I/O, and imports no other module of the client except `errors`.
"""
