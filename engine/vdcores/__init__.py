"""Decoupled load, compute and store virtual cores."""
