"""Stored conversations. Only this package knows their schema."""
