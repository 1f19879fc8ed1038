"""A terminal coding agent that you can leave alone with a repository you do not trust."""

__version__ = "0.2.0"
