"""Persistence: tables, queries, engines and migrations. It imports neither the service nor the optimizer."""
