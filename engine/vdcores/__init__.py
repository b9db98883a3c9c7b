"""Decoupled load, compute and store virtual cores."""

__version__ = "0.1.0"
