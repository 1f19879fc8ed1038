"""Writing a session out as a bundle or as a page."""
