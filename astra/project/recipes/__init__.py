"""What a project depends on, and the commands that fetch it. Nothing here runs anything."""
