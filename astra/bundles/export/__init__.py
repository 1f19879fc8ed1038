"""Writes a session out as a bundle or as an HTML page."""
