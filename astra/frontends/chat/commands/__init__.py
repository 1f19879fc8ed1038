"""The slash commands. `table` lists them all, and each other module implements one group."""
