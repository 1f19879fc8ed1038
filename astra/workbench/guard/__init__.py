"""Keeping a hostile workspace from reaching the host: what never goes in, and what never comes out unasked."""
