"""The slash commands. `table` lists them, and each other file has one group's work."""
