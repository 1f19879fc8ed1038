"""Calls language models, and knows their addresses, keys, wire formats and prices."""
