"""Folders as content-addressed trees: recorded, compared, merged and written back."""
