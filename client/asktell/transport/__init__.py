"""Calls to the service: channels, retries, heartbeats and the spool."""
