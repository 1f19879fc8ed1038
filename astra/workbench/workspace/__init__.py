"""What stands behind /workspace: most often the session's own copy, which is kept in step with the user's folder."""
