"""Runs the steps of a bundle again, and reports what came out differently."""
